find_package(OpenSSL REQUIRED)
find_package(pugixml REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

covey_module(protocols USES covey_stack LINKS covey_proto_group OpenSSL::Crypto PkgConfig::zstd
             pugixml::pugixml EXCLUDE /protocols/consensus/)
