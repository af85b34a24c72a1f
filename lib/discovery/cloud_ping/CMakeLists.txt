find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)
covey_module(cloud_ping USES covey_channel
             LINKS covey_url PkgConfig::curl nlohmann_json::nlohmann_json pugixml::pugixml)
