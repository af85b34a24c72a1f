pkg_check_modules(uriparser REQUIRED IMPORTED_TARGET liburiparser)
covey_module(url LINKS PkgConfig::uriparser)
