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
target_include_directories(cgc_runtime INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:include>)
# The headers need only C++17, but a project that names no standard may count on getting C++20 from here.
target_compile_features(cgc_runtime INTERFACE cxx_std_$<IF:$<STREQUAL:$<TARGET_PROPERTY:CXX_STANDARD>,17>,17,20>)
add_library(cgc::runtime ALIAS cgc_runtime)

# The cache folder, for the JIT and the compiler.
add_library(cgc_store OBJECT)
cgc_add_folders(cgc_store store)

# Shared, so that it can find the compiler's library beside itself wherever the two are moved.
add_library(cgc_jit SHARED)
cgc_add_folders(cgc_jit jit tune)
target_include_directories(cgc_jit SYSTEM PRIVATE ${CGC_XXHASH_INCLUDE})
target_link_libraries(cgc_jit PUBLIC cgc_runtime PRIVATE cgc_store fmt::fmt-header-only nlohmann_json::nlohmann_json
                                                         ${CMAKE_DL_LIBS})
target_link_options(cgc_jit PRIVATE LINKER:--gc-sections LINKER:--exclude-libs,ALL)
add_dependencies(cgc_jit cgc_compiler)
add_library(cgc::jit ALIAS cgc_jit)

# These end up in applications, which should stay small and quick even if their project names no build type.
foreach(library cgc_format cgc_runtime cgc_store cgc_jit)
    target_compile_options(${library} PRIVATE $<$<NOT:$<CONFIG:Debug,MinSizeRel>>:-O2>)
endforeach()

add_subdirectory(cpu)
add_subdirectory(libraries)
add_subdirectory(profiler)
