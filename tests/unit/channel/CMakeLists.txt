covey_test(channel USES covey_capi LABELS threads)
