find_package(OpenSSL REQUIRED)
find_package(SQLite3 REQUIRED)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET GLOBAL libpq)
pkg_check_modules(odbc REQUIRED IMPORTED_TARGET GLOBAL odbc odbcinst)
covey_module(store USES covey_base Threads::Threads
             LINKS covey_utfcpp SQLite::SQLite3 PkgConfig::libpq PkgConfig::odbc OpenSSL::Crypto
                   covey_proto_work)
