// A graph's node as `collector.c` saves it. In a replay, a node's handle points to one of these.
#pragma once
#include <cuda.h>

struct CUgraphNode_st {
    CUgraph graph;
    CUgraphNodeType type;
    union {
        CUDA_MEM_ALLOC_NODE_PARAMS allocation;
        CUdeviceptr freed;
        CUgraph child;
    };
};

// The parameters of `cuGraphGetNodes`.
struct node_query {
    CUgraph graph;
    CUgraphNode *nodes;
    size_t *count;
};
