#include "config/foreign_keys.h"

namespace covey::config {
namespace {

constexpr const char* switched_off = "false n no 0 null";

constexpr ForeignKey foreign_key_table[] = {
    // These are honoured under Covey's name.
    {.keys = "GLOBAL_THREADLIMIT jppf.processing.threads processing.threads",
     .setting = "MaxThreads"},
    {.keys = "DISTRIBUTION_ON_WEIGHT", .setting = "DistributionOnWeight"},
    {.keys = "DISTRIBUTION_THRESHOLD", .setting = "DistributionThreshold"},
    {.keys = "NOAPP.MAX_POOL_SIZE_[1-9]", .setting = "MaxPoolSize."},
    {.keys = "NOAPP.MIN_POOL_SIZE_[1-9]", .setting = "MinPoolSize."},
    {.keys = "NOAPP.RESOURCE_ALLOCATION_[1-9]", .setting = "ResourceAllocation."},
    {.keys = "NOAPP.EXEC_CYCLE_[1-9]", .setting = "AE_ExecuteCycle."},
    {.keys = "NOAPP.EXEC_CYCLE_TIME_[1-9]", .setting = "AE_ExecuteCycleTime."},
    {.keys = "NOAPP.INITIAL_CYCLES_[1-9]", .setting = "InitialCycles."},
    {.keys = "NOAPP.MAX_WAIT_TIME_[1-9]", .setting = "MaxWaitTime."},
    {.keys = "NOAPP.QUEUE_DEPTH_[1-9]", .setting = "QueueDepth."},
    {.keys = "NOAPP.RESCHEDULING_[1-9]", .setting = "Rescheduling."},
    {.keys = "NOAPP.RESCHEDULING_INTERVAL_[1-9]", .setting = "ReschedulingInterval."},
    {.keys = "NOAPP.STEAL_THREADS_[1-9]", .setting = "StealThreads."},

    // These matter in Sterling's scheduler and cluster.
    {.keys = "JMS_LISTNERS JMS_LISTENERS PROCESSORS",
     .reason = "the tuning utility works out the threads from it",
     .advice = "Set GLOBAL_THREADLIMIT or MaxThreads",
     .settled_by = "MaxThreads"},
    {.keys = "BP_STEPS",
     .reason = "the tuning utility works out the cycles from it",
     .advice = "Set AE_ExecuteCycle.N for each queue",
     .harmless = "100",
     .settled_by = "AE_ExecuteCycle.4"},
    {.keys = "ASYNC_BP",
     .reason = "the tuning utility works out the first cycles from it",
     .advice = "Set InitialCycles.N for each queue",
     .settled_by = "InitialCycles.4"},
    {.keys = "WF_IN_TRANSIT_TIMEOUT_LIST",
     .reason = "an instance has an owner throughout a handoff",
     .advice = "Set node.offerTimeout, the time that a handoff waits for its answer",
     .harmless = "20000",
     .settled_by = "node.offerTimeout"},
    {.keys = "JavaPriority.[1-9]",
     .reason = "all threads have the same priority",
     .advice = "Favour a queue with ResourceAllocation.N and MinPoolSize.N",
     .harmless = "5"},
    {.keys = "EnableDeadlines.[1-9] DeadlineThreads.[1-9] DeadLineThreads.[1-9]",
     .reason = "instances have no deadlines",
     .advice = "Give urgent processes a queue with MinPoolSize.N, and limit steps with "
               "step.NAME.timeout",
     .harmless = switched_off},
    {.keys = "NumberOfQueues",
     .reason = "there are always nine queues",
     .advice = "Give each process a queue from 1 to 9, with process.NAME.queue",
     .harmless = "9"},
    {.keys = "persistence_level PersistenceLevel workflows.persistence_level",
     .reason = "persistence is chosen for each process",
     .advice = "Set process.NAME.persistence to ends where steps need not be saved",
     .harmless = "persistence_full full"},
    {.keys = "defaultDocumentStorageType *.defaultDocumentStorageType",
     .reason = "documents are always kept in the store",
     .advice = "Size the store for them, or pass the paths of large files as documents",
     .harmless = "db"},
    {.keys = "defaultLifeSpan* archive*.defaultLifeSpan*",
     .reason = "the cluster has one retention",
     .advice = "Set store.keepFinished",
     .settled_by = "store.keepFinished"},
    {.keys = "HOST_ADDR",
     .reason = "a node binds 127.0.0.1 unless its stacks name an address",
     .advice = "Set node.host to this address",
     .harmless = "localhost 127.0.0.1",
     .settled_by = "node.host"},
    {.keys = "MULTICAST_NODE_PORT1",
     .reason = "the load channel has the same port in every cluster unless it is given one",
     .advice = "Set multicastBasePort to this port",
     .settled_by = "multicastBasePort"},
    {.keys = "ENC_DECR_DOCS",
     .reason = "documents are not encrypted in the store",
     .advice = "Encrypt the store's disk, or pass only the paths of encrypted files as documents",
     .harmless = "none"},
    {.keys = "*Pool.url DB_HOST",
     .reason = "Sterling's database is not used",
     .advice = "Set store.url, the same on every node, and agent.ID.database for agents' own data",
     .settled_by = "store.url"},

    // These matter to Sterling's agents.
    {.keys = "yfs.agent.override.providerurl yfs.agent.override.qcf yfs.agent.override.icf "
             "yfs.agent.override.auth.* yfs.flow.override.*",
     .reason = "brokers are not looked up in JNDI",
     .advice = "Set agent.ID.queue to amqp://USER:PASSWORD@HOST/QUEUE, or to store"},
    {.keys = "yfs.agent.backup.*",
     .reason = "an agent has one broker address",
     .advice = "Give agent.ID.queue an address that fails over, or set it to store"},
    {.keys = "yfs.agent.bulk.sender.batch.size yfs.jms.session.disable.pooling",
     .reason = "no agent's queue uses it"},
    {.keys = "yfs.agent.* yfs.jms.*",
     .reason = "Covey's agents do not have it",
     .advice = "Look for its counterpart among the agent.ID keys",
     .harmless = switched_off},

    // These matter to a JPPF node.
    {.keys = "jppf.node.throttling.memory.threshold "
             "jppf.node.throttling.memory.threshold.maxNbTimesFalse",
     .reason = "the memory throttle is off",
     .advice = "Set jppf.node.throttling.memory.threshold.active to true",
     .settled_by = "jppf.node.throttling.memory.threshold.active"},
    {.keys = "*.jppf.node.throttling.* *.jppf.processing.threads",
     .reason = "it has a prefix",
     .advice = "Begin the key with jppf"},
    {.keys = "jppf.server.host jppf.drivers *.jppf.server.host jppf.peers jppf.peer.*.server.host",
     .reason = "there is no driver, and nodes find each other",
     .advice =
         "Give all nodes one store.url and, without multicast, a property_string with TCPPING",
     .harmless = "localhost 127.0.0.1",
     .settled_by = "property_string"},
    {.keys = "jppf.discovery.enabled",
     .reason = "nodes find each other by multicast unless property_string says otherwise",
     .advice = "Write a property_string with TCPPING",
     .harmless = "true",
     .settled_by = "property_string"},
    {.keys = "jppf.discovery.group jppf.discovery.port",
     .reason = "nodes find each other on the load channel",
     .advice = "Keep clusters apart with multicastBasePort and cluster.name",
     .harmless = "230.0.0.1 11111",
     .settled_by = "multicastBasePort"},
    {.keys = "jppf.ssl.enabled *.ssl.enabled",
     .reason = "Java's key stores are not read, and the channels are encrypted with a shared key",
     .advice = "Set security.keyFile, and admin.tls.certificateFile and .keyFile for the HTTP API",
     .harmless = switched_off,
     .settled_by = "security.keyFile"},
    {.keys = "jppf.node.max.jobs",
     .reason = "a node limits its threads, and not its jobs",
     .advice = "Set MaxThreads, and QueueDepth.N for the work that waits",
     .harmless = "2147483647"},
    {.keys = "jppf.idle.mode.enabled",
     .reason = "a node does not watch the keyboard and the mouse",
     .advice = "Use jppf.node.throttling.cpu.threshold or jppf.node.throttling.windows.accept",
     .harmless = switched_off},
    {.keys = "jppf.node.offline",
     .reason = "a node stays connected while it works",
     .advice = "Keep the node within reach of the store and of its peers",
     .harmless = switched_off},
    {.keys = "jppf.node.provisioning.startup.slaves",
     .reason = "a node starts no other nodes",
     .advice = "Raise MaxThreads, or start more nodes, each with its own node.basePort",
     .harmless = "0"},
    {.keys = "jppf.load.balancing.algorithm",
     .reason = "nodes balance the load among themselves",
     .advice = "Tune DistributionOnWeight and DistributionThreshold, or name a plug-in in "
               "SchedulingPolicyName",
     .settled_by = "DistributionThreshold"},
    {.keys = "jppf.job.sla.default.policy jppf.job.client.sla.default.policy",
     .reason = "there are no execution policies",
     .advice = "Choose nodes with process.NAME.mandatoryNode and agent.ID.nodes"},
    {.keys = "jppf.job.persistence",
     .reason = "work is kept in the store",
     .advice = "Set store.url",
     .settled_by = "store.url"},
    {.keys = "jppf.config.overrides.path",
     .reason = "the file that it names is not read",
     .advice = "Name that file in a further --config"},
    {.keys = "jppf.redirect.out jppf.redirect.err",
     .reason = "a node logs to standard error",
     .advice = "Redirect it in the shell or the service manager"},

    // These are irrelevant.
    {.keys = "lock[._]protocolStack dynamic.cluster.lock[._]protocolStack",
     .reason = "locks are kept in the store and need no channel"},
    {.keys = "multicastBasePort dynamic.cluster.property_string "
             "dynamic.cluster.distribution_property_string",
     .reason = "another key chooses the channel"},
    {.keys = "clustered_env CLUSTER NUM_ASI_NODES group_name lock.group_name",
     .reason = "nodes with the same store and cluster.name always form a cluster"},
    {.keys = "MEMORY MEMORY_* *_MEMORY *_MEMORY_* MEM_PROPS* IS_DEDUCT_MEM_* *_HEAP *_HEAP_* "
             "*.INIT_AGE *.MAX_AGE *.SURVIVOR_RATIO *.MAX_PERM_SIZE *.STATIC_STACK *.MEMORY_* "
             "ENABLE_VERBOSE_GC JVM_ARGS_* JAVA_HOME jppf.jvm.* jppf.java.path java.io.tmpdir",
     .reason = "there is no JVM"},
    {.keys = "CacheThreshold.[1-9] CachingThreshold.[1-9] NOAPP.CACHE_THRESHOLD_[1-9] MemCache* "
             "DiskCache* NOAPP.JMS_PAGING_* BP_SIZE *SHADOW_CACHE* DISTRIBUTION_CACHE_* "
             "*ocumentInlineSerializationThreshold",
     .reason = "waiting instances are kept in the store, and need no cache"},
    {.keys = "*_CACHE", .files = "cacheManager", .reason = "Covey has no such cache"},
    {.keys =
         "M??_TRANS_POOL M??_NONTRANS_POOL *.POOL_SIZE *.ADDT_POOL_SIZE *Pool.[!0-9]* *Pool_*.*",
     .files = "jdbc jdbc_* jdbcService",
     .reason = "Covey opens the database connections that it needs"},
    {.keys = "PURGE.*",
     .files = "archivethread archiveThread",
     .reason = "Covey purges by itself, after store.keepFinished"},
    {.keys = "TUNING_PROPS_UPDATED BP_TIME Dummy", .reason = "only the tuning utility uses it"},
    {.keys = "tune.*.jndi.* jetty_* jetty.* queueWatcher",
     .reason = "there is no application server"},
    {.keys = "log4j.* log4j2.* java.util.logging.* org.jppf.*",
     .files = "log logService log4j* logging logging-*",
     .reason = "a node logs to standard error"},
    {.keys = "jppf.ssl.*", .reason = "Java's key stores are not read"},
    {.keys = "jppf.server.* *.jppf.* jppf.discovery.* jppf.peer.* jppf.peers.* jppf.reconnect.* "
             "jppf.recovery.* jppf.pool.size jppf.max.jobs jppf.resolve.addresses jppf.local.* "
             "jppf.remote.* jppf.load.balancing.* jppf.job.persistence.*",
     .reason = "there is no driver"},
    {.keys = "jppf.management.* jppf.node.management.* jppf.jmx* jppf.admin.* jppf.web.* "
             "jppf.gui.* jppf.ui.*",
     .reason = "a node is managed through its HTTP API, on node.basePort"},
    {.keys =
         "jppf.classloader.* jppf.node.classloading.* jppf.resource.cache.* jppf.*serialization* "
         "jppf.socket.* jppf.nio.* jppf.*.buffer.* jppf.transition.* jppf.*.overflow* "
         "jppf.*low.memory* jppf.notification.* jppf.processing.threads.ttl jppf.thread.* "
         "jppf.cpu.load.* jppf.script.* jppf.debug.* jppf.redirect.*.append jppf.screensaver.* "
         "jppf.idle.* jppf.node.provisioning.* jppf.provisioning.* jppf.dotnet.* "
         "jppf.client.* jppf.node.forwarding.* jppf.node.android jppf.node.idle "
         "jppf.node.reserved.*",
     .reason = "it is for a part of JPPF that Covey has no use for"},
    {.files = "yfs yif ycp yifclient", .reason = "it is for Order Management's own application"},
    {.files =
         "ui dashboard* translator* enveloping* mailbox* filegateway* http httpclient ftp* sftp* "
         "as2* ebics* perimeter b2b mail* jms soa* webservice* authentication_policy "
         "si_config sap* cdinterop* cdsp* resource_monitor report* neo-* ops opserver",
     .reason = "it is for Sterling's adapters, maps or console"},
};

}  // namespace

std::span<const ForeignKey> foreign_keys() {
  return foreign_key_table;
}

}  // namespace covey::config
