covey_test(coordination USES covey_capi LABELS threads)
