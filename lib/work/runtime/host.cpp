#include "runtime/host.h"

#include "base/invariant.h"

namespace covey::runtime {

StoreResult attempt(const StoreCall& call, store::Store& store) {
  try {
    call(store);
    return {};
  } catch (const store::Fenced& error) {
    return {StoreResult::Kind::fenced, error.what()};
  } catch (const store::Restored& error) {
    return {StoreResult::Kind::restored, error.what()};
  } catch (const store::Rejected& error) {
    return {StoreResult::Kind::rejected, error.what()};
  } catch (const BrokenInvariant&) {
    throw;
  } catch (const std::exception& error) {
    return {StoreResult::Kind::unreachable, error.what()};
  }
}

}  // namespace covey::runtime
