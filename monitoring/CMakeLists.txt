stepscope_folder(monitoring
  SOURCES
    buckets.cc callback_metrics.cc counter.cc gauge.cc histogram.cc metric.cc names.cc
    process_usage.cc registry.cc sampler.cc thread_cells.cc
  SHARES
    metric.h names.h process_usage.h
  USES base
  LINKS Threads::Threads)
