find_package(PostgreSQL REQUIRED)
covey_module(jdbc_ping USES covey_channel LINKS PostgreSQL::PostgreSQL)
