find_package(pugixml REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
covey_module(config USES covey_base LINKS covey_utfcpp pugixml::pugixml PkgConfig::re2)
