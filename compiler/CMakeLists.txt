# One shared library, with LLVM inside it and hidden, so that it can share a process with another LLVM.
add_library(cgc_compiler SHARED)
cgc_add_folders(cgc_compiler . support ir elaborate analysis plan passes signature emit report)
# The folders that use Clang's headers and LLVM's are targets of their own, only so that those can be precompiled.
add_library(cgc_clang_parts OBJECT)
cgc_add_folders(cgc_clang_parts kernels kernels/import kernels/host_code)
add_library(cgc_llvm_parts OBJECT)
cgc_add_folders(cgc_llvm_parts kernels/effects elaborate/host_code host)
target_sources(cgc_compiler PRIVATE $<TARGET_OBJECTS:cgc_clang_parts> $<TARGET_OBJECTS:cgc_llvm_parts>)
foreach(part cgc_compiler cgc_clang_parts cgc_llvm_parts)
    target_link_libraries(${part} PRIVATE cgc_format cgc_store cgc_grammar cgc_llvm cgc_cuda_headers
                                          fmt::fmt-header-only nlohmann_json::nlohmann_json Boost::headers)
endforeach()
target_link_options(cgc_compiler PRIVATE LINKER:--gc-sections LINKER:--as-needed
                                         LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# See kernels/import/nvcc_rules.cpp, template_rules.cpp and assembly_rules.cpp, and kernels/host_code/faults.cpp.
foreach(function
        22isStackNearlyExhaustedEv
        8SemaCUDA18IdentifyPreferenceEPKNS_12FunctionDeclES3_
        8SemaCUDA23checkAllowedInitializerEPNS_7VarDeclE
        8SemaCUDA23maybeAddHostDeviceAttrsEPNS_12FunctionDeclERKNS_12LookupResultE
        4Sema18ActOnExprStmtErrorEv
        4Sema13ActOnCallExprEPNS_5ScopeEPNS_4ExprENS_14SourceLocationEN4llvm15MutableArrayRefIS4_EES5_S4_
        4Sema14isTemplateNameEPNS_5ScopeERNS_12CXXScopeSpecEbRKNS_13UnqualifiedIdENS_9OpaquePtrINS_8QualTypeEEEbRNS8_INS_12TemplateNameEEERbb
        4Sema15ActOnGCCAsmStmtENS_14SourceLocationEbbjjPPNS_14IdentifierInfoEN4llvm15MutableArrayRefIPNS_4ExprEEES9_S8_S9_jS1_
        4Sema33BuildQualifiedDeclarationNameExprERNS_12CXXScopeSpecERKNS_19DeclarationNameInfoEbPPNS_14TypeSourceInfoE)
    target_link_options(cgc_compiler PRIVATE LINKER:--wrap=_ZN5clang${function})
endforeach()
set_source_files_properties(support/toolkit.cpp PROPERTIES COMPILE_DEFINITIONS CGC_CUDA_ROOT="${CGC_CUDA_ROOT}")

# Makes a file's text a string literal, which `source` includes.
function(cgc_embed file source)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    cmake_path(GET file STEM name)
    file(CONFIGURE OUTPUT generated/${name}.inc CONTENT "R\"text(@text@)text\"\n" @ONLY)
    set_source_files_properties(${source} PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
cgc_embed(gpus.jsonc gpus.cpp)
foreach(part primitives cuda_libraries cublas cublas_lt cusparse system_libraries)
    cgc_embed(kernels/host_code/models/${part}.cuh kernels/import/prelude.cpp)
endforeach()

file(COPY ${CGC_LLVM_LIBDIR}/clang/22/include DESTINATION ${PROJECT_BINARY_DIR}/lib/cgc/clang FOLLOW_SYMLINK_CHAIN)
cgc_precompile(cgc_compiler)
cgc_precompile(cgc_clang_parts <clang/AST/ExprCXX.h> <clang/Lex/Preprocessor.h> <clang/Sema/Sema.h>)
cgc_precompile(cgc_llvm_parts <llvm/IR/IntrinsicInst.h> <llvm/IR/Module.h>)
