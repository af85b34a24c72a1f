covey_test(agents USES covey_agents covey_node covey_test_databases LABELS threads)
