// One greedy step of examples/gpt2, as launches on a stream, for gpt2.py to capture.
#include "examples/gpt2/kernels.cu"

using Weight = WEIGHT;

// As gpt2.cg names them. Those with a member for each layer are arrays on the host.
struct Arrays {
    const Weight* words;
    const float *places, **norms;
    const Weight** qkv;
    const float** qkv_bias;
    const Weight** merge;
    const float** merge_bias;
    const Weight** up;
    const float** up_bias;
    const Weight** down;
    const float** down_bias;
    int *tokens, *position;
    float **keys, **values, *x, *normed, *projected, *query, *mixed, *change, *expanded, *hidden, *logits;
};

__global__ void advance(int* position) { ++*position; }

extern "C" int step(cudaStream_t stream, const Arrays& a, int layers, int width, int vocabulary) {
    auto blocks = [](int count, int each) { return (count + each - 1) / each; };
    auto project = [&](int rows, int columns, const Weight* matrix, const float* bias, const float* x, float* y) {
        linear<<<blocks(rows, 4), 128, 0, stream>>>(matrix, bias, x, y, rows, columns);
    };
    auto normalise = [&](const float* norm) {
        layer_norm<<<1, 32 * blocks(width, 128), 0, stream>>>(a.x, norm, norm + width, a.normed, width);
    };
    embed<<<blocks(width, 256), 256, 0, stream>>>(a.words, a.places, a.tokens, a.position, a.x, width);
    for (int l = 0; l < layers; l++) {
        normalise(a.norms[2 * l]);
        project(3 * width, width, a.qkv[l], a.qkv_bias[l], a.normed, a.projected);
        split<<<blocks(3 * width, 256), 256, 0, stream>>>(a.projected, a.position, a.query, a.keys[l], a.values[l],
                                                          width);
        attend<<<width / head_size, attention_threads, 0, stream>>>(a.query, a.keys[l], a.values[l], a.position,
                                                                    a.mixed, width);
        project(width, width, a.merge[l], a.merge_bias[l], a.mixed, a.change);
        add<<<blocks(width, 256), 256, 0, stream>>>(a.x, a.change, width);

        normalise(a.norms[2 * l + 1]);
        project(4 * width, width, a.up[l], a.up_bias[l], a.normed, a.expanded);
        gelu<<<blocks(4 * width, 256), 256, 0, stream>>>(a.expanded, a.hidden, 4 * width);
        linear_wide<<<width, wide_threads, 0, stream>>>(a.down[l], a.down_bias[l], a.hidden, a.change, 4 * width);
        add<<<blocks(width, 256), 256, 0, stream>>>(a.x, a.change, width);
    }
    normalise(a.norms[2 * layers]);
    project(vocabulary, width, a.words, nullptr, a.normed, a.logits);
    pick_largest<<<1, picking_threads, 0, stream>>>(a.logits, a.position, a.tokens, vocabulary);
    advance<<<1, 1, 0, stream>>>(a.position);
    return cudaGetLastError();
}
