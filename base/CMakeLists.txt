stepscope_folder(base
  SOURCES
    clock.cc errors.cc file.cc forks.cc gzip_sink.cc host.cc quantities.cc quiet_write.cc
    readable.cc text.cc
  LINKS ZLIB::ZLIB)
