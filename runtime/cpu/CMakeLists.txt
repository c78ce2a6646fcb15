add_library(cgc_cpu STATIC)
cgc_add_folders(cgc_cpu .)
target_link_libraries(cgc_cpu PUBLIC cgc_runtime PRIVATE cgc_compiler $<BUILD_INTERFACE:${CGC_BOOST_CONTEXT}>
                      $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/cgc/libboost_context.a>
                      $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:fmt::fmt-header-only>)
# These run for every simulated thread or access.
set_source_files_properties(executor.cpp collectives.cpp checker.cpp ordering.cpp fibres.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
add_library(cgc::cpu ALIAS cgc_cpu)
