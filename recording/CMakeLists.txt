stepscope_folder(recording
  SOURCES
    decoder.cc event_joiner.cc read_file.cc snapshot.cc task_tracks.cc view.cc
    gpu/device_joiner.cc gpu/launch_sites.cc
  SHARES
    chunk_writer.h decoder.h gpu/device_record.h layout.h own_name.h read_file.h snapshot.h
    task_tracks.h view.h
  USES trace
  LINKS Protozero::Protozero)
