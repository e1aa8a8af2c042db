cmake_minimum_required(VERSION 3.16)

set(CMAKE_ASC_ARCHITECTURES "dav-2201" CACHE STRING "The NPU architecture; the kernel is planned for dav-2201")
find_package(ASC REQUIRED)
project(@KERNEL@ LANGUAGES ASC CXX)
add_compile_options($<$<COMPILE_LANGUAGE:ASC>:--npu-arch=${CMAKE_ASC_ARCHITECTURES}>)

# Shared, so that it holds the vendor's runtime and any C++ compiler can link to it. host.asc includes kernel.asc.
add_library(@KERNEL@ SHARED host.asc)
target_include_directories(@KERNEL@ INTERFACE ${PROJECT_SOURCE_DIR} $ENV{ASCEND_HOME_PATH}/include)

# A build that takes this folder in with add_subdirectory gets no demo.
if(PROJECT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
    # Compiling these as Ascend C too gives them ACL's headers. The demo needs no other file to run.
    set_source_files_properties(main.cpp boxed.cpp PROPERTIES LANGUAGE ASC)
    add_executable(demo host.asc main.cpp boxed.cpp)
    configure_file(demo.job demo.job COPYONLY)
endif()
