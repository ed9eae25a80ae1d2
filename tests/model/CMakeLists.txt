stepscope_tests(model_tests
  SOURCES inputs_test.cc model_test.cc
  LINKS stepscope::analysis stepscope::model stepscope::runtime Protozero::Protozero)
