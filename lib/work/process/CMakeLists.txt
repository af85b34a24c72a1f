find_package(LibXml2 REQUIRED)
find_package(LibXslt REQUIRED)
find_package(nlohmann_json REQUIRED)
covey_module(process USES covey_runtime covey_stack
             LINKS covey_proto_work covey_url covey_utfcpp PkgConfig::curl LibXml2::LibXml2
                   LibXslt::LibXslt nlohmann_json::nlohmann_json)
