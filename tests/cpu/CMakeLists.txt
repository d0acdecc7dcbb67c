# Each test_NAME.py drives the program as a user would, and is skipped without the MLIR plugin.
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  string(REPLACE test_ cpu_ name ${name})
  add_python_test(${name} ${script} $<TARGET_FILE:tilec>)
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)
endforeach()
set_tests_properties(cpu_numerics cpu_aarch64 cpu_fusion PROPERTIES LABELS slow)

# The test builds this for AArch64. The target lets the compiler's warnings and the linter see it.
add_library(cpu_block_runner OBJECT block_runner.c)
target_include_directories(cpu_block_runner PRIVATE $<TARGET_PROPERTY:tilec_objects,INCLUDE_DIRECTORIES>)
