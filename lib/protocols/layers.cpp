#include "protocols/layers.h"

#include "protocols/compress/compress.h"
#include "protocols/failure/fd_all.h"
#include "protocols/failure/fd_sock.h"
#include "protocols/failure/verify_suspect.h"
#include "protocols/fault/delay.h"
#include "protocols/fault/discard.h"
#include "protocols/flush/flush.h"
#include "protocols/fork/fork.h"
#include "protocols/membership/gms.h"
#include "protocols/membership/merge.h"
#include "protocols/relay/relay.h"
#include "protocols/reliable/frag.h"
#include "protocols/reliable/nakack.h"
#include "protocols/reliable/unicast.h"
#include "protocols/security/security_layer.h"

namespace covey {

std::vector<LayerType> protocol_layers() {
  return {discard_layer(),  delay_layer(),          merge_layer(),   fd_sock_layer(),
          fd_all_layer(),   verify_suspect_layer(), nakack_layer(),  unicast_layer(),
          gms_layer(),      frag_layer(),           encrypt_layer(), auth_layer(),
          compress_layer(), fork_layer(),           relay_layer(),   flush_layer()};
}

}  // namespace covey
