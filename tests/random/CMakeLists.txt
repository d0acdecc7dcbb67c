file(GLOB random_sources CONFIGURE_DEPENDS *.c)
add_executable(random_programs ${random_sources})
target_link_libraries(random_programs PRIVATE tilec_objects)
set_target_properties(random_programs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

function(add_random_test name)
  add_test(NAME random_${name} COMMAND random_programs --shrink 0 ${ARGN})
  set_tests_properties(random_${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_random_test(interp -t interp --count 60)
add_random_test(cpu -t cpu --count 30)
if(TILEC_SANITIZE) # a program then takes three times as long
  add_random_test(sim_sm_90a -t sim:sm_90a --count 20)
  add_random_test(sim_sm_80 -t sim:sm_80 --seed 101 --count 8)
else()
  add_random_test(sim_sm_90a -t sim:sm_90a --count 70)
  add_random_test(sim_sm_80 -t sim:sm_80 --seed 101 --count 40)
endif()
add_random_test(sim_settings -t sim:sm_90a --seed 801 --count 30 --setting turns=1,ringed=1,hoisted=1)
set_tests_properties(random_sim_settings PROPERTIES LABELS slow)
add_random_test(sim_metal -t sim:metal --seed 201 --count 20)
set_tests_properties(random_sim_metal PROPERTIES LABELS slow)
add_random_test(sim_sm_100a -t sim:sm_100a --seed 401 --count 30)
add_random_test(sim_sm_120a -t sim:sm_120a --seed 501 --count 15)
set_tests_properties(random_sim_sm_100a random_sim_sm_120a PROPERTIES LABELS slow)
add_random_test(engine_sim_sm_90a -t sim:sm_90a --engine --seed 601 --count 16)
add_random_test(engine_sim_sm_80 -t sim:sm_80 --engine --seed 701 --count 6)
add_random_test(engine_cpu -t cpu --engine --count 6)
set_tests_properties(random_engine_sim_sm_90a random_engine_sim_sm_80 random_engine_cpu PROPERTIES LABELS slow)
add_random_test(engine_cuda -t cuda --engine --count 16 --jobs 4)
add_random_test(metal -t metal --count 40)
add_random_test(cuda -t cuda --count 40 --jobs 4)

# Of fifteen lines, only the assertion and what holds it may be left.
add_test(NAME random_shrinker
         COMMAND random_programs -t interp ${CMAKE_CURRENT_SOURCE_DIR}/planted_fault.tile)
set_tests_properties(random_shrinker PROPERTIES
                     PASS_REGULAR_EXPRESSION " 6 \\| +assert\\(zero == 1\\)")

add_random_test(sim_difference ${CMAKE_CURRENT_SOURCE_DIR}/planted_difference.tile)
set_tests_properties(random_sim_difference PROPERTIES
                     PASS_REGULAR_EXPRESSION "wrong result: Y\\[1\\] .*2 of 4 elements")

file(GLOB cases CONFIGURE_DEPENDS cases/*.tile)
if(cases)
  add_random_test(cases_sim_sm_90a -t sim:sm_90a ${cases})
  add_random_test(cases_sim_sm_80 -t sim:sm_80 ${cases})
  add_random_test(cases_sim_metal -t sim:metal ${cases})
  add_random_test(cases_cpu -t cpu ${cases})
  add_random_test(cases_cuda -t cuda ${cases})
endif()
