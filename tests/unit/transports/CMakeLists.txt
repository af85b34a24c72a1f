find_package(OpenSSL 3 REQUIRED)
covey_test(transports USES covey_transports OpenSSL::Crypto LABELS threads)
