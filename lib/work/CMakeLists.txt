# Each module may include only those that come before it here.
covey_add_folders(store runtime cluster process throttling scheduler agents node node/http simulated)
