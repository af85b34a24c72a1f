#include "process/services/types.h"

#include <algorithm>

#include "config/text.h"
#include "process/flow.h"

namespace covey::process {
namespace {

using Names = std::vector<std::string>;

bool any_matches(const Names& patterns, const std::string& name) {
  return std::ranges::any_of(
      patterns, [&](const std::string& each) { return config::matches(each.c_str(), name); });
}

ServiceType quick(std::string name, void (*run)(Call&), Names participants, Names parameters,
                  Names settings = {}) {
  return {std::move(name), run, std::move(participants), std::move(parameters),
          std::move(settings)};
}

ServiceType slow(std::string name, void (*run)(Call&), Names participants, Names parameters,
                 Names settings = {}) {
  ServiceType type = quick(std::move(name), run, std::move(participants), std::move(parameters),
                           std::move(settings));
  type.is_quick = false;
  return type;
}

ServiceType without_message(ServiceType type) {
  type.takes_message = false;
  return type;
}

void add_quick_types(std::vector<ServiceType>& types) {
  using namespace services;  // NOLINT(google-build-using-namespace)
  types = {
      without_message(quick("assign", assign, {"AssignService", "Assign"}, {"*"})),
      quick("release", release, {"ReleaseService"}, {"TARGET"}),
      quick("fault", raise_fault, {"BPExceptionService"}, {"exceptionCode", "statusReport"}),
      quick("processInfo", process_info, {"BPMetaDataInfoService"}, {"WORKFLOW_ID", "LINKAGE"}),
      quick("attribute", set_attribute, {"CorrelationService"}, {"NAME", "VALUE"}),
      without_message(quick("cacheRefresh", refresh_cache, {"CacheRefreshService"}, {"*"})),
      quick("documentInfo", document_info, {"GetDocumentInfoService"},
            {"DocumentName", "BodyName", "DocumentContentType", "DocumentContentSubType",
             "updateMetaDataOnly"}),
      quick("forEachDocument", for_each_document, {"ForEachDocument", "ForEachDocumentService"},
            {"ITERATOR_NAME", "DOCUMENT_KEY_PREFIX", "DOCUMENT_NAME_PREFIX"}),
      quick("xmlEncoder", xml_encoder, {"XMLEncoder"}, {"mode", "xPath", "root_element"}),
      quick("sleep", services::sleep, {"SleepService", "TestSleepService"},
            {"SLEEP_INTERVAL", "MSEC_SLEEP_INTERVAL"}),
      quick("wait", services::wait, {"WaitService", "Wait"}, {"WAIT_INTERVAL", "units"}),
      quick("timestamp", timestamp, {"TimestampUtilService"},
            {"action", "format", "baseTime", "baseTimeFormat", "offsetTime", "offsetTimeFormat",
             "scale", "zone"}),
      quick("lock", lock, {"LockService", "SystemLockService"},
            {"ACTION", "LOCK_KEY", "USER", "DURATION"}),
      quick("subProcess", sub_process, {"InvokeBusinessProcessService", "InvokeSubProcessService"},
            {"*"}),
      quick("inlineSubProcess", inline_sub_process, {"InlineInvokeBusinessProcessService"}, {"*"}),
      quick("httpBegin", http_begin, {"HTTPClientBeginSession"},
            {"RemoteHost", "RemotePort", "SSL", "RemoteUserId", "RemotePasswd", "CACertificateId",
             "SystemCertificateId"},
            {"folder"}),
      quick("httpEnd", http_end, {"HTTPClientEndSession"}, {"SessionToken"}),
      without_message(quick("", spawn, {spawn_participant}, {})),
      without_message(quick("", join, {join_participant}, {})),
      quick("", produce, {produce_participant}, {"*"}),
      without_message(quick("", consume, {consume_participant}, {})),
  };
}

void add_slow_types(std::vector<ServiceType>& types) {
  using namespace services;  // NOLINT(google-build-using-namespace)
  const Names http{"SessionToken", "URI",    "ResponseTimeout",  "RawRequest",        "RawResponse",
                   "MethodType",   "Cookie", "ShowResponseCode", "FaultOnErrorStatus"};
  const std::vector<ServiceType> more{
      slow("fileSystem", file_system, {"FileSystem", "FileSystemAdapter"},
           {"Action", "collectionFolder", "filter", "attachFile", "deleteAfterCollect",
            "noFilesSetSuccess", "fileModTimeThreshold", "collectZeroByteFiles", "collectMultiple",
            "concatenateFiles", "maxCollect", "extractionFolder", "assignFilename",
            "assignedFilename", "appendOnExtract"}),
      slow("commandLine", command_line, {"CommandLineAdapter2", "CommandLineAdapter"},
           {"cmdLine", "parm*", "workingDir", "useInput", "useOutput", "inputName", "outputName",
            "successValue", "setSoTimeout"},
           {"trustProcessData"}),
      slow("sql", sql, {"LightweightJDBCAdapter", "LightweightJDBCAdapterQuery"},
           {"pool", "sql", "query_type", "param*", "result_name", "row_name"},
           {"database", "pool.*", "trustProcessData"}),
      slow("xslt", xslt, {"XSLTService"},
           {"xslt_name", "xml_input_from", "input_pd_xpath", "xml_input_validation",
            "additional_xslt_params"},
           {"folder"}),
      slow("xmlJson", xml_json, {"xmljsontransformer", "XMLJSONTransformer"},
           {"input", "InputType", "OutputType", "RootElement"}),
      slow("httpGet", http_get, {"HTTPClientGet", "HTTPClientGET"}, http),
      slow("httpPost", http_post, {"HTTPClientPost", "HTTPClientPOST"}, http),
      slow("httpMethod", http_method, {"HTTPClientMethod"}, http),
  };
  types.insert(types.end(), more.begin(), more.end());
}

}  // namespace

bool ServiceType::heeds(const std::string& parameter) const {
  return any_matches(parameters, parameter);
}

bool ServiceType::has_setting(const std::string& key) const {
  return any_matches(settings, key);
}

const std::vector<ServiceType>& service_types() {
  static const std::vector<ServiceType> types = [] {
    std::vector<ServiceType> all;
    add_quick_types(all);
    add_slow_types(all);
    return all;
  }();
  return types;
}

const ServiceType* standard_type(std::string_view participant) {
  for (const ServiceType& type : service_types()) {
    if (std::ranges::count(type.participants, participant) > 0) return &type;
  }
  return nullptr;
}

const ServiceType* find_type(std::string_view name) {
  const auto is_it = [wanted = config::lower(name)](const std::string& each) {
    return config::lower(each) == wanted;
  };
  for (const ServiceType& type : service_types()) {
    if (!type.name.empty() && (is_it(type.name) || std::ranges::any_of(type.participants, is_it)))
      return &type;
  }
  return nullptr;
}

}  // namespace covey::process
