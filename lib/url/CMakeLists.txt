pkg_check_modules(uriparser REQUIRED IMPORTED_TARGET liburiparser)
# For those who include curl_handle.h.
pkg_check_modules(curl REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.80)
covey_module(url LINKS PkgConfig::uriparser)
