#include "stack/resolve/jgroups_names.h"

#include <algorithm>

#include "config/text.h"

namespace covey::jgroups {
namespace {

using enum Fate;

constexpr const char* use_key_file =
    "Covey reads no Java key store and exchanges no keys; use ENCRYPT(key_file=PATH), and make the "
    "file with: openssl rand -out PATH 32";
constexpr const char* use_shared_secret =
    "use AUTH(auth_value=SECRET) or AUTH(key_file=PATH), or TLS for certificates";
constexpr const char* jvm_only = "for the JVM only";
constexpr const char* self_tuning = "Covey tunes this itself";
constexpr const char* not_adjustable = "not adjustable in Covey";

constexpr ProtocolRow protocol_table[] = {
    {"UDP UDP1_4 UDP_NIO", implemented, "UDP", ""},
    {"TCP TCP_NIO TCP_NIO2 SimpleTCP TCP1_4", implemented, "TCP", ""},
    {"TUNNEL", implemented, "TUNNEL", ""},
    {"SHARED_LOOPBACK LOOPBACK", implemented, "SHARED_LOOPBACK", ""},
    {"PING SHARED_LOOPBACK_PING LOCAL_PING", implemented, "PING", ""},
    {"TCPPING", implemented, "TCPPING", ""},
    {"TCPGOSSIP", implemented, "TCPGOSSIP", ""},
    {"MPING", implemented, "MPING", ""},
    {"FILE_PING", implemented, "FILE_PING", ""},
    {"DNS_PING", implemented, "DNS_PING", ""},
    {"JDBC_PING JDBC_PING2", implemented, "JDBC_PING", ""},
    {"KUBE_PING", implemented, "KUBE_PING", ""},
    {"S3_PING NATIVE_S3_PING", implemented, "S3_PING", ""},
    {"MERGE MERGE2 MERGE3 MERGEFAST", implemented, "MERGE", ""},
    {"FD_SOCK FD_SOCK2 FD_SOCK_NIO", implemented, "FD_SOCK", ""},
    {"FD_ALL FD_ALL2 FD_ALL3", implemented, "FD_ALL", ""},
    {"VERIFY_SUSPECT VERIFY_SUSPECT2", implemented, "VERIFY_SUSPECT", ""},
    {"NAKACK NAKACK2 NAKACK3 NAKACK4", implemented, "NAKACK", ""},
    {"UNICAST UNICAST2 UNICAST3 UNICAST4", implemented, "UNICAST", ""},
    {"GMS", implemented, "GMS", ""},
    {"FRAG FRAG2 FRAG3 FRAG4", implemented, "FRAG", ""},
    {"FLUSH", implemented, "FLUSH", ""},
    {"SEQUENCER SEQUENCER2", implemented, "SEQUENCER", ""},
    {"STATE_TRANSFER STREAMING_STATE_TRANSFER STATE STATE_SOCK", implemented, "STATE_TRANSFER", ""},
    {"COMPRESS", implemented, "COMPRESS", ""},
    {"FORK", implemented, "FORK", ""},
    {"ENCRYPT SYM_ENCRYPT", implemented, "ENCRYPT", ""},
    {"AUTH", implemented, "AUTH", ""},
    {"RELAY2 RELAY3", implemented, "RELAY2", ""},
    {"RAFT raft.RAFT", implemented, "RAFT", ""},
    {"raft.ELECTION raft.ELECTION2 raft.REDIRECT raft.NO_DUPES", provided, "RAFT", ""},
    {"DISCARD", implemented, "DISCARD", ""},
    {"DELAY", implemented, "DELAY", ""},

    {"FD FD_SIMPLE", provided, "FD_ALL", ""},
    {"FD_HOST FD_PING FD_ICMP FD_PID FD_PROB FD_RAND FD_SHUN", provided, "FD_ALL", ""},
    {"STABLE", provided, "NAKACK", ""},
    {"MFC MFC_NB SFC", provided, "NAKACK", ""},
    {"FC FLOW_CONTROL FLOWCONTROL", provided, "NAKACK", ""},
    {"SMACK", provided, "NAKACK", ""},
    {"UFC UFC_NB", provided, "UNICAST", ""},
    {"VIEW_SYNC VIEW_ENFORCER", provided, "GMS", ""},
    {"BARRIER QUEUE", provided, "GMS", ""},
    {"AUTOCONF", provided, "FRAG", ""},

    {"RSVP", ignored, "", "a send never waits for its delivery; use a request to learn of it"},
    {"RED BATCH BATCH2 UNBATCH UNBATCH_OOB PIGGYBACK NON_BLOCKING_SENDS", ignored, "",
     "the channel packs and paces its own sends"},
    {"RATE_LIMITER RATE_LIMITER2", ignored, "", "sends are limited by windows, not by a rate"},
    {"SCOPE PRIO", ignored, "", "messages are delivered in order, on one thread"},
    {"CENTRAL_LOCK CENTRAL_LOCK2 PEER_LOCK COUNTER", ignored, "",
     "it is unsafe in a partition; for locks and counters, write RAFT(members=A,B,C;log_dir=DIR)"},
    {"CENTRAL_EXECUTOR", ignored, "", "a channel runs no tasks; Covey's nodes do"},
    {"raft.CLIENT", ignored, "", "it opens no port; any member that is no voter is a client"},
    {"TOA", ignored, "", "there is no total order for anycasts; SEQUENCER orders multicasts"},
    {"FORWARD_TO_COORD", ignored, "", "send to the view's coordinator instead"},
    {"DAISYCHAIN", ignored, "", "a multicast goes straight to each member"},
    {"MULTI_PING", ignored, "", "every discovery layer in a stack is asked anyway"},
    {"PDC", ignored, "", "addresses are not cached on disk"},
    {"STATS SIZE TRACE PERF HDRS PRINTOBJS PRINTMETHODS PRINT_BYTES SNIFF MAKE_BATCH SOS "
     "THREAD_COUNT CLEAR_FLAGS SIZE2 TIME RATE DELIVERY_TIME DETECT_LOOPBACKS SUPERVISOR NAMING",
     ignored, "", "it is a JGroups diagnostic; see the channel's counters"},
    {"SERIALIZE", ignored, "", "ENCRYPT always covers the headers too"},

    {"ASYM_ENCRYPT SSL_KEY_EXCHANGE DH_KEY_EXCHANGE ENCRYPT1_4", refused, "", use_key_file},
    {"SASL", refused, "", use_shared_secret},
    {"AWS_PING GOOGLE_PING GOOGLE_PING2 AZURE_PING SWIFT_PING RACKSPACE_PING", refused, "",
     "use S3_PING, JDBC_PING, DNS_PING, or FILE_PING on a shared folder"},
    {"BPING", refused, "", "use MPING or TCPPING"},
    {"RELAY", refused, "", "use RELAY2(site=NAME;config=FILE)"},
    {"TOTAL TOTAL_OLD TOTAL_TOKEN HTOTAL CAUSAL", refused, "", "use SEQUENCER for total order"},
    {"PBCAST ABP", refused, "", "use NAKACK"},
    {"JMS WANPIPE WANPING", refused, "", "use TCP or TUNNEL"},
    {"BSH", refused, "", "Covey runs no code that it is sent; leave it out"},
    {"STOMP", refused, "", "Covey serves no STOMP clients"},
    {"LOSS DROP DELAY_JOIN_REQ DISCARD_PAYLOAD SHUFFLE DUPL REVERSE REVERSE2 PARTITION PARTITIONER "
     "INJECT_VIEW",
     refused, "", "use DISCARD or DELAY to try faults"},
};

constexpr const char* transports = "UDP TCP TUNNEL SHARED_LOOPBACK";
constexpr const char* discovery = "*PING TCPGOSSIP";

// If several rows supply the same attribute, the earliest wins.
constexpr AttributeRow attribute_table[] = {
    {"UDP", "mcast_group_addr", implemented, "mcast_addr"},
    {transports, "start_port", implemented, "bind_port"},
    {transports, "bind_address bind_addr_str bind_addrs", implemented, "bind_addr"},
    {transports, "bind_interface_str", implemented, "bind_interface"},
    {"TCPPING TCPGOSSIP", "initial_hosts_str", implemented, "initial_hosts"},
    {"AUTH", "auth_token.auth_value auth_token.shared_secret shared_secret", implemented,
     "auth_value"},
    {"MFC FC", "max_credits", provided, "NAKACK.max_credits"},
    {"UFC FC", "max_credits", provided, "UNICAST.max_credits"},
    {"STABLE", "max_bytes", provided, "NAKACK.max_credits"},
    {"FD", "timeout", provided, "FD_ALL.timeout"},
    {discovery, "timeout", provided, "GMS.join_timeout"},
    {"PING", "gossip_hosts", provided, "TCPGOSSIP.initial_hosts"},
    {"PING", "initial_hosts", provided, "TCPPING.initial_hosts"},
    {"PING", "port_range", provided, "TCPPING.port_range"},
    {"RAFT", "log_name", implemented, "log_prefix"},
    {"raft.ELECTION", "heartbeat_interval", provided, "RAFT.heartbeat_interval"},
    {"raft.ELECTION", "election_min_interval", provided, "RAFT.election_min_interval"},
    {"raft.ELECTION", "election_max_interval", provided, "RAFT.election_max_interval"},

    {"ENCRYPT", "key_store_name keystore_* store_password key_password alias asym_* asymInit",
     refused, use_key_file},
    {"ENCRYPT",
     "provider sym_* cipher_pool_size key_map_max_size encrypt_entire_message sign_msgs "
     "use_adler",
     ignored, "ENCRYPT always seals whole frames with its own authenticated cipher"},
    {"AUTH",
     "auth_class token_hash auth_token.token_hash auth_token.hash_type auth_coord "
     "authenticate_coord block_time",
     ignored, "AUTH always proves the secret both ways, without sending it"},
    {"TCP TUNNEL", "tls.keystore_type tls.truststore_type", ignored,
     "a store is PEM or PKCS#12, as its content shows"},
    {"TCP TUNNEL", "tls.client_auth", ignored, "TLS always checks the certificates of both ends"},
    {transports, "tls* ssl* *_tls *_ssl keystore* truststore* socket_factory*", refused,
     "Covey will not run with less protection than was asked for; 'covey stack help TCP' lists "
     "the TLS attributes"},
    {"JDBC_PING", "datasource_*", refused, "use connection_url=jdbc:postgresql://HOST/DATABASE"},
    {"S3_PING", "pre_signed_*", refused, "use access_key and secret_access_key"},
    {"S3_PING", "prefix", refused,
     "Covey neither searches for a bucket nor makes one; name it in bucket_name"},
    {"TCPPING", "initial_hosts_file", refused, "list the hosts in initial_hosts, or use FILE_PING"},

    {"*",
     "up_thread* down_thread* stats ergonomics level trace id name after_creation_hook policies",
     ignored, jvm_only},
    {transports,
     "*thread_pool* timer* thread_* *_threads *_vthreads use_fibers processor_* diag* "
     "enable_diagnostics use_*_packet_handler use_packet_handler use_concurrent_stack "
     "use_fork_join_pool use_common_fork_join_pool message_processing_policy* msg_processing_* "
     "msg_factory_class local_transport_class singleton_name spawn_thread_on_full_pool "
     "marshaller_pool_size use_direct_memory",
     ignored, jvm_only},
    {transports,
     "*bundl* mcast_send_buf_size *_buf_size buffered_* use_send_queues send_queue_size max_send_* "
     "non_blocking_sends "
     "logical_addr_cache_* who_has_cache_timeout *physical_addr* time_service_interval "
     "copy_on_partial_write reader_idle_time max_read_batch_size max_length drop_when_full "
     "enable_batching outgoing_queue_max_size use_lock_to_send",
     ignored, self_tuning},
    {transports,
     "loopback* discard_incompatible_packets skip_suspected_members suspect_on_send_failure "
     "log_* suppress_time_* linger tcp_nodelay reaper_interval conn_expire_time sock_conn_timeout "
     "peer_addr_read_timeout client_bind_* defer_client_bind_addr tos ip_mcast disable_loopback "
     "*_all_interfaces *_interfaces bind_interface use_local_host persistent_ports* "
     "reuse_addr *_expiry_time prevent_port_reuse num_last_ports null_src_addresses use_ip_addrs "
     "use_acks use_addr_translation "
     "discard_incompatibe_packets reconnect_interval start_port end_port external_* "
     "heartbeat_* use_nio enable_suspect_events bind_addr bind_port port_range",
     ignored, not_adjustable},
    {discovery,
     "num_initial_* num_ping_requests num_discovery_runs break_on_coord_rsp return_entire_cache "
     "async_discovery* stagger_timeout discovery_rsp_expiry_time force_sending_discovery_rsps "
     "always_send_physical_addr_* max_members_in_discovery_request max_rank_to_reply "
     "send_cache_on_join use_disk_cache max_dynamic_hosts gossip_refresh* router_* "
     "sock_*_timeout reconnect_interval use_nio interval info_writer_* write_data_on_find "
     "update_store_on_view_change remove_*_on_view_change clear_table_on_view_change "
     "register_shutdown_hook discovery_timeout max_rank socket_*_timeout num_read_loops read_sleep",
     ignored, self_tuning},
    {"MPING", "*_all_interfaces *_interfaces bind_interface*", ignored, not_adjustable},
    {"DNS_PING", "dns_context_factory", ignored, jvm_only},
    {"JDBC_PING", "connection_driver", ignored, jvm_only},
    {"JDBC_PING", "*_sql *_sp", ignored, "JDBC_PING keeps a table of its own"},
    {"KUBE_PING", "operationAttempts operationSleep", ignored, self_tuning},
    {"KUBE_PING", "apiVersion clientKeyAlgo dump_requests", ignored, not_adjustable},
    {"S3_PING", "check_if_bucket_exists skip_bucket_existence_check", ignored,
     "the bucket must exist; Covey never makes one"},
    {"S3_PING", "use_ssl", ignored, "without host, the endpoint decides on TLS"},
    {"MERGE",
     "check_interval max_participants_in_merge only_coords_run_* use_separate_thread "
     "timeout router_* inconsistent_view_threshold merge_fast* force_sending_discovery_rsps "
     "discovery_timeout",
     ignored, self_tuning},
    {"FD*", "shun interval timeout_check_interval msg_counts_as_heartbeat use_time_service",
     ignored, self_tuning},
    {"FD_HOST", "*", ignored, not_adjustable},
    {"FD_SOCK",
     "*bind_addr bind_interface* client_bind_port num_tries get_cache_* suspect_msg_interval "
     "keep_alive *_timeout cache_max_* linger min_port max_port",
     ignored, not_adjustable},
    {"VERIFY_SUSPECT", "num_msgs use_icmp use_mcast_rsps bind_*", ignored, not_adjustable},
    {"NAKACK UNICAST STABLE SMACK",
     "*xmit* *retransmit_* timeout gc_lag discard_delivered_msgs exponential_backoff "
     "max_msg_batch_size "
     "max_batch_size resend_last_seqno* *rebroadcast_timeout become_server_queue_size "
     "use_stats_for_retransmission use_range_based_retransmitter *stability* desired_avg_gossip "
     "digest_timeout max_gossip_runs max_suspend_time max_bytes max_stable_msgs stable_interval "
     "conn_*_timeout min_wait_time window_size min_threshold ack_* capacity sync_min_interval "
     "send_stable_msgs_to_coord_only cap eager_lock_release loopback use_gms immediate_ack "
     "sends_can_block reuse_message_batches dynamic_buffers send_atomically segment_capacity "
     "max_msgs max_wait_time enabled_mbrs_timeout highest_seqnos_timeout subset",
     ignored, self_tuning},
    {"MFC UFC FC",
     "direct_blocking min_threshold min_credits max_block_time* ignore_synchronous_response "
     "max_queue_size",
     ignored, self_tuning},
    {"NAKACK UNICAST SMACK GMS", "log_* print_* suppress_time_* stats_list_size", ignored,
     not_adjustable},
    {"GMS",
     "shun join_retry_timeout *_timeout use_flush* merge_leader disable_initial_coord "
     "reject_join_from_existing_member num_prev_* handle_concurrent_startup use_delta_views "
     "install_view_locally_first max_leave_attempts flush_invoker_class membership_change_policy "
     "rebroadcast_unstable_msgs use_merger2",
     ignored, not_adjustable},
    {"FRAG", "overhead max_retained_buffer", ignored, self_tuning},
    {"FLUSH", "timeout *_timeout flush_retry_count", ignored,
     "a flush never times out; it ends with its view, or starts again for the next"},
    {"FLUSH", "enable_reconciliation auto_flush_conf", ignored,
     "every view is flushed, and members always get the multicasts that they lack"},
    {"COMPRESS", "pool_size", ignored, jvm_only},
    {"SEQUENCER", "delivery_table_max_size threshold flush_forward_table", ignored, self_tuning},
    {"STATE_TRANSFER",
     "use_flush flush_timeout use_reading_thread use_default_transport *buffer_size max_pool "
     "pool_thread_keep_alive bind_* start_port external_* recv_buf_size buffer_queue_size "
     "timeout_*",
     ignored, not_adjustable},
    {"RELAY2",
     "max_site_masters site_masters_ratio can_become_site_master async_relay_creation "
     "relay_multicasts enable_address_tagging can_forward_local_cluster topo_wait_time "
     "suppress_time_* warn_when_ftc_missing fwd_queue_max_size site_down_timeout delay_sites_down",
     ignored, not_adjustable},
    {"FORK", "process_state_events", ignored, "only the main channel has a state"},
    {"RAFT", "log_class log_args log_use_fsync snapshot_name", ignored,
     "the log is always one file under log_dir, and always synced"},
    {"RAFT raft.ELECTION",
     "resend_interval send_commits_immediately max_log_cache_size processing_queue_max_size "
     "vote_timeout",
     ignored, self_tuning},
    {"RAFT", "dynamic_view_changes", ignored, "voters can always be changed"},
    {"DISCARD", "excludeItself excludeitself gui use_gui", ignored, not_adjustable},
    {"DELAY", "*_delay_nanos", ignored, not_adjustable},
    {"BARRIER VIEW_SYNC AUTOCONF", "*", ignored, not_adjustable},
};

// If several variables fill the same attribute, the earliest wins.
constexpr VariableRow variable_table[] = {
    {"UDP TCP TUNNEL", "bind_addr", "jgroups.bind_addr"},
    {"UDP TCP", "bind_port", "jgroups.bind_port"},
    {"UDP TCP", "external_addr", "jgroups.external_addr"},
    {"UDP TCP", "external_port", "jgroups.external_port"},
    {"UDP", "mcast_addr", "jgroups.udp.mcast_addr"},
    {"UDP", "mcast_port", "jgroups.udp.mcast_port"},
    {"UDP", "ip_ttl", "jgroups.udp.ip_ttl"},
    {"TCPPING", "initial_hosts", "jgroups.tcpping.initial_hosts"},
    {"MPING", "mcast_addr", "jgroups.mping.mcast_addr"},
    {"MPING", "mcast_port", "jgroups.mping.mcast_port"},
    {"MPING", "ip_ttl", "jgroups.mping.ip_ttl"},
    {"DNS_PING", "dns_query", "jgroups.dns.dns_query"},
    {"DNS_PING", "dns_record_type", "jgroups.dns.dns_record_type"},
    {"KUBE_PING", "namespace", "KUBERNETES_NAMESPACE"},
    {"KUBE_PING", "namespace", "OPENSHIFT_KUBE_PING_NAMESPACE"},
    {"KUBE_PING", "labels", "KUBERNETES_LABELS"},
    {"KUBE_PING", "labels", "OPENSHIFT_KUBE_PING_LABELS"},
    {"KUBE_PING", "useNotReadyAddresses", "KUBERNETES_USE_NOT_READY_ADDRESSES"},
    {"KUBE_PING", "masterProtocol", "KUBERNETES_MASTER_PROTOCOL"},
    {"KUBE_PING", "masterHost", "KUBERNETES_SERVICE_HOST"},
    {"KUBE_PING", "masterPort", "KUBERNETES_SERVICE_PORT"},
    {"KUBE_PING", "saTokenFile", "KUBERNETES_SA_TOKEN_FILE"},
    {"KUBE_PING", "saTokenFile", "SA_TOKEN_FILE"},
    {"KUBE_PING", "caCertFile", "KUBERNETES_CA_CERTIFICATE_FILE"},
    {"KUBE_PING", "clientCertFile", "KUBERNETES_CLIENT_CERTIFICATE_FILE"},
    {"KUBE_PING", "clientKeyFile", "KUBERNETES_CLIENT_KEY_FILE"},
    {"KUBE_PING", "clientKeyPassword", "KUBERNETES_CLIENT_KEY_PASSWORD"},
    {"KUBE_PING", "connectTimeout", "KUBERNETES_CONNECT_TIMEOUT"},
    {"KUBE_PING", "readTimeout", "KUBERNETES_READ_TIMEOUT"},
    {"KUBE_PING", "split_clusters_during_rolling_update",
     "KUBERNETES_SPLIT_CLUSTERS_DURING_ROLLING_UPDATE"},
    {"S3_PING", "bucket_name", "jgroups.aws.s3.bucket_name"},
    {"S3_PING", "bucket_name", "JGROUPS_AWS_S3_BUCKET_NAME"},
    {"S3_PING", "bucket_prefix", "jgroups.aws.s3.bucket_prefix"},
    {"S3_PING", "bucket_prefix", "JGROUPS_AWS_S3_BUCKET_PREFIX"},
    {"S3_PING", "region_name", "jgroups.aws.s3.region_name"},
    {"S3_PING", "region_name", "JGROUPS_AWS_S3_REGION_NAME"},
    {"S3_PING", "region_name", "AWS_REGION"},
    {"S3_PING", "region_name", "AWS_DEFAULT_REGION"},
    {"S3_PING", "endpoint", "jgroups.aws.s3.endpoint"},
    {"S3_PING", "endpoint", "JGROUPS_AWS_S3_ENDPOINT"},
    {"S3_PING", "endpoint", "AWS_ENDPOINT_URL_S3"},
    {"S3_PING", "endpoint", "AWS_ENDPOINT_URL"},
    {"S3_PING", "path_style_access_enabled", "jgroups.aws.s3.path_style_access_enabled"},
    {"S3_PING", "path_style_access_enabled", "JGROUPS_AWS_S3_PATH_STYLE_ACCESS_ENABLED"},
    {"S3_PING", "acl_grant_bucket_owner_full_control",
     "jgroups.aws.s3.acl_grant_bucket_owner_full_control"},
    {"S3_PING", "acl_grant_bucket_owner_full_control",
     "JGROUPS_AWS_S3_ACL_GRANT_BUCKET_OWNER_FULL_CONTROL"},
    {"S3_PING", "kms_key_id", "jgroups.aws.s3.kms_key_id"},
    {"S3_PING", "kms_key_id", "JGROUPS_AWS_S3_KMS_KEY_ID"},
    {"S3_PING", "access_key", "AWS_ACCESS_KEY_ID"},
    {"S3_PING", "secret_access_key", "AWS_SECRET_ACCESS_KEY"},
    {"S3_PING", "session_token", "AWS_SESSION_TOKEN"},
    {"S3_PING", "ca_file", "AWS_CA_BUNDLE"},
};

}  // namespace

std::span<const ProtocolRow> protocol_rows() {
  return protocol_table;
}

std::span<const AttributeRow> attribute_rows() {
  return attribute_table;
}

std::span<const VariableRow> variable_rows() {
  return variable_table;
}

std::string find_in(const char* list, const std::string& name) {
  const std::vector<std::string> patterns = config::split(list, " ");
  if (std::ranges::find(patterns, name) != patterns.end()) return name;
  for (const std::string& pattern : patterns) {
    if (config::matches(pattern.c_str(), name)) return pattern;
  }
  return {};
}

const ProtocolRow* find_protocol(const std::string& name) {
  for (const ProtocolRow& row : protocol_table) {
    if (!find_in(row.names, name).empty()) return &row;
  }
  return nullptr;
}

std::vector<std::string> known_names(const Registry& registry) {
  std::vector<std::string> known;
  for (const auto& type : registry.types()) known.push_back(type->name);
  for (const ProtocolRow& row : protocol_table) {
    std::ranges::move(config::split(row.names, " "), std::back_inserter(known));
  }
  return known;
}

std::string without_package(std::string name) {
  for (const std::string_view package :
       {"org.jgroups.protocols.", "org.javagroups.protocols.", "pbcast.", "relay.", "dns.", "tom.",
        "kubernetes.", "openshift.", "org.jgroups.aws.s3.", "aws."}) {
    if (name.starts_with(package)) name.erase(0, package.size());
  }
  return name;
}

}  // namespace covey::jgroups
