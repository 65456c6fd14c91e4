"""Solves a Poisson problem on a square grid with the solver that the argument names, and checks the solution."""

import sys

import numpy as np
from petsc4py import PETSc

EDGE = 200
# The Krylov method, the preconditioner, and the package that factors the matrix.
SOLVERS = {"cg": ("cg", "jacobi", None), "hypre": ("cg", "hypre", None), "mumps": ("preonly", "lu", "mumps")}


def laplacian() -> PETSc.Mat:
    """The five-point stencil, with zero beyond the boundary."""
    matrix = PETSc.Mat().createAIJ(EDGE * EDGE, nnz=5)
    for row in range(*matrix.getOwnershipRange()):
        i, j = divmod(row, EDGE)
        around = [(i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)]
        columns = [a * EDGE + b for a, b in around if 0 <= a < EDGE and 0 <= b < EDGE]
        matrix.setValues(row, [row, *columns], [4.0] + [-1.0] * len(columns))
    matrix.assemble()
    return matrix


def main() -> None:
    method, preconditioner, package = SOLVERS[sys.argv[1]]
    matrix = laplacian()
    solution, source = matrix.createVecs()
    # The stencil is exact for x (1 - x) y (1 - y).
    step = 1 / (EDGE + 1)
    x, y = ((index + 1) * step for index in np.divmod(np.arange(*source.getOwnershipRange()), EDGE))
    source.array[:] = 2 * (x * (1 - x) + y * (1 - y)) * step**2

    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-11)
    solver.getPC().setType(preconditioner)
    if package:
        solver.getPC().setFactorSolverType(package)
    solver.solve(source, solution)
    assert solver.getConvergedReason() > 0, f"the solver stopped with reason {solver.getConvergedReason()}"

    solution.array[:] -= x * (1 - x) * y * (1 - y)
    error = solution.norm(PETSc.NormType.INFINITY)
    assert error < 1e-9, f"the solution is off by {error}"
    PETSc.Sys.Print(f"right on {PETSc.COMM_WORLD.size} ranks")


main()
