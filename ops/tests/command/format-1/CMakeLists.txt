cmake_minimum_required(VERSION 3.16)

set(CMAKE_ASC_ARCHITECTURES "dav-2201" CACHE STRING "The NPU architecture; the kernel is planned for dav-2201")
find_package(ASC REQUIRED)
project(add_kernel LANGUAGES ASC CXX)

# host.asc includes kernel.asc. Compiling main.cpp as Ascend C too gives it ACL's headers.
set_source_files_properties(main.cpp PROPERTIES LANGUAGE ASC)
add_executable(demo host.asc main.cpp)
target_compile_options(demo PRIVATE $<$<COMPILE_LANGUAGE:ASC>:--npu-arch=${CMAKE_ASC_ARCHITECTURES}>)
configure_file(demo.job demo.job COPYONLY)
