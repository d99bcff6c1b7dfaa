// AdamW's rates, for a call that gives `lr` or `step` in a tensor. A null pointer means that it gave the number.
template <class T, class Lr, class Step>
__global__ void adamw_rates(const Lr* lr_tensor, double lr, const Step* step_tensor, double step, T* rates,
                            long long* fault, double beta1, double beta2, double weight_decay) {
    oparg::await_prior_kernels();
    if (lr_tensor) lr = oparg::cast<double>(*lr_tensor);
    if (step_tensor) step = oparg::cast<double>(*step_tensor);
    if (!(lr >= 0 && step >= 1)) {
        oparg::report(fault, oparg::cast<long long>(lr >= 0 ? step : floor(lr)));
        lr = 0, step = 1;
    }
    rates[0] = T(lr * weight_decay);
    rates[1] = T(lr / (1 - pow(beta1, step)));
    rates[2] = T(1 / sqrt(1 - pow(beta2, step)));
}
