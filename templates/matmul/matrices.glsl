{# A subgroup's KHR cooperative matrices, which are called fragments: Left times Right adds to Sums. #}
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

#define Left coopmat<float16_t, gl_ScopeSubgroup, FM, FK, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, FK, FN, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FM, FN, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define LANE (gl_SubgroupInvocationID % LANES)

// Orders the subgroup's use of its own strip of shared memory.
void strip_barrier() {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}
