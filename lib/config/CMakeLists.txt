find_package(pugixml REQUIRED)
covey_module(config USES covey_base LINKS pugixml::pugixml)
