add_library(fuzz_targets STATIC cache.cpp checkpoint.cpp fusion.cpp safetensors.cpp targets.cpp tuning.cpp)
target_link_libraries(fuzz_targets PUBLIC random_fusions)

# Any compiler checks it, but only the build of scripts/fuzz can link it.
add_library(fuzzer_entry OBJECT libfuzzer.cpp)
target_link_libraries(fuzzer_entry PUBLIC fuzz_targets)
add_executable(qfuse-fuzzer EXCLUDE_FROM_ALL)
target_link_libraries(qfuse-fuzzer PRIVATE fuzzer_entry)
target_link_options(qfuse-fuzzer PRIVATE -fsanitize=fuzzer)
