#include <memory>
#include <string>
#include <vector>

__global__ void axpy(const float* x, float* y, float a) { y[threadIdx.x] = x[threadIdx.x] + a; }

class View {
public:
    __host__ __device__ View(float* p, int step) : p_(p), step_(step) {}
    __device__ float& operator[](int i) const { return p_[i * step_]; }

private:
    float* p_;
    int step_;
};
__global__ void ones(View v) { v[threadIdx.x] = 1; }

class Solver {
public:
    Solver(const float* x, float* result, int n) : result_(result), n_(n), fields_(2) {
        for (float*& field : fields_) cudaMalloc(&field, n * sizeof(float));
        cudaMemcpy(fields_[0], x, n * sizeof(float), cudaMemcpyHostToDevice);
    }
    ~Solver() {
        cudaMemcpy(result_, fields_[0], n_ * sizeof(float), cudaMemcpyDeviceToHost);
        for (float* field : fields_) cudaFree(field);
    }
    void step() {
        axpy<<<1, n_>>>(fields_[0], fields_[1], rate * ++steps);
        std::swap(fields_[0], fields_[1]);
    }

    float rate = 1;
    int steps = 0;

private:
    float* result_;
    int n_;
    std::vector<float*> fields_;
    std::string name_ = "a name too long to be stored in the string itself";
};

struct Layer {
    virtual ~Layer();
    virtual void forward(float* y) const = 0;
};
Layer::~Layer() {}
struct Bias : Layer {
    explicit Bias(float amount) : amount(amount) {}
    void forward(float* y) const override;
    float amount;
};
void Bias::forward(float* y) const { axpy<<<1, 4>>>(y, y, amount); }

void network(float* y, float last) {
    std::vector<std::shared_ptr<Layer>> layers;
    for (float amount : {1.0f, 20.0f, last}) layers.push_back(std::make_shared<Bias>(amount));
    for (const auto& layer : layers) layer->forward(y);
}

namespace maps {
template <class F>
__global__ void each(F f) { f(threadIdx.x); }

template <class T, int Power>
void raise(T* y, T plus) {
    using Wide = long;
    constexpr int scale = 10;
    each<<<1, 4>>>([=] __device__(int i) {
        Wide product = scale;
        for (int k = 0; k < Power; k++) product *= i;
        y[i] = T(product) + plus;
    });
}
}  // namespace maps

struct Model {
    int width;
    float* weights;
    float last;
};
void read_last(Model* model) { cudaMemcpy(&model->last, model->weights + model->width - 1, 4, cudaMemcpyDeviceToHost); }
