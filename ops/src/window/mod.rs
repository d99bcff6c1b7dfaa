//! Ops whose window slides over space.

mod patches;
mod settings;
mod sliding;

ops! {
    convolution: CONVOLUTION CONVOLUTION_GRAD_INPUT CONVOLUTION_GRAD_WEIGHT;
    pooling: MAX_POOL AVG_POOL;
    pooling_gradients: MAX_POOL_BACKWARD AVG_POOL_BACKWARD;
}
