set(schema ${CMAKE_CURRENT_SOURCE_DIR}/format/image.fbs)
add_custom_command(OUTPUT generated/image_generated.h COMMAND ${CGC_FLATC} --cpp -o generated ${schema}
                   DEPENDS ${schema} VERBATIM)

add_library(cgc_format STATIC generated/image_generated.h)
cgc_add_folders(cgc_format format)
target_include_directories(cgc_format SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated ${CGC_FLATBUFFERS_INCLUDE}
                                                     ${CGC_XXHASH_INCLUDE})

add_library(cgc_runtime STATIC)
cgc_add_folders(cgc_runtime core gpu)
target_link_libraries(cgc_runtime PUBLIC cgc_format PRIVATE $<BUILD_INTERFACE:cgc_cuda_headers> ${CMAKE_DL_LIBS})
add_library(cgc::runtime ALIAS cgc_runtime)

add_subdirectory(cpu)
