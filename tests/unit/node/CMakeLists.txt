covey_test(node USES covey_node covey_test_databases LABELS threads)
