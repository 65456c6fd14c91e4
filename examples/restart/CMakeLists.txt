cmake_minimum_required(VERSION 3.19)
project(restart C Fortran)

set(HDF5_PREFER_PARALLEL ON)
find_package(MPI REQUIRED COMPONENTS Fortran)
find_package(HDF5 REQUIRED COMPONENTS C Fortran)

add_executable(restart restart.f90)
target_link_libraries(restart MPI::MPI_Fortran hdf5::hdf5_fortran hdf5::hdf5)
