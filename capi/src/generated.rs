//! Made by `tests/generated.rs`: each op, the names of its C functions, and their arguments.

crate::typed::typed_ops! {
ADD opargAdd opargAddGetWorkspaceSize(r#input: Any, r#other: Any, r#alpha: Any, r#out: Any);
SUB opargSub opargSubGetWorkspaceSize(r#input: Any, r#other: Any, r#alpha: Any, r#out: Any);
MUL opargMul opargMulGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
DIV opargDiv opargDivGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
MAXIMUM opargMaximum opargMaximumGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
MINIMUM opargMinimum opargMinimumGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
POW opargPow opargPowGetWorkspaceSize(r#input: Any, r#exponent: Any, r#out: Any);
CLAMP opargClamp opargClampGetWorkspaceSize(r#input: Any, r#min: Any, r#max: Any, r#out: Any);
EQ opargEq opargEqGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
NE opargNe opargNeGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LT opargLt opargLtGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LE opargLe opargLeGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
GT opargGt opargGtGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
GE opargGe opargGeGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LOGICAL_AND opargLogicalAnd opargLogicalAndGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LOGICAL_OR opargLogicalOr opargLogicalOrGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LOGICAL_XOR opargLogicalXor opargLogicalXorGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LOGICAL_NOT opargLogicalNot opargLogicalNotGetWorkspaceSize(r#input: Any, r#out: Any);
WHERE opargWhere opargWhereGetWorkspaceSize(r#condition: Any, r#input: Any, r#other: Any, r#out: Any);
NEG opargNeg opargNegGetWorkspaceSize(r#input: Any, r#out: Any);
ABS opargAbs opargAbsGetWorkspaceSize(r#input: Any, r#out: Any);
EXP opargExp opargExpGetWorkspaceSize(r#input: Any, r#out: Any);
LOG opargLog opargLogGetWorkspaceSize(r#input: Any, r#out: Any);
SQRT opargSqrt opargSqrtGetWorkspaceSize(r#input: Any, r#out: Any);
RSQRT opargRsqrt opargRsqrtGetWorkspaceSize(r#input: Any, r#out: Any);
ERF opargErf opargErfGetWorkspaceSize(r#input: Any, r#out: Any);
TANH opargTanh opargTanhGetWorkspaceSize(r#input: Any, r#out: Any);
SIGMOID opargSigmoid opargSigmoidGetWorkspaceSize(r#input: Any, r#out: Any);
RELU opargRelu opargReluGetWorkspaceSize(r#input: Any, r#out: Any);
GELU opargGelu opargGeluGetWorkspaceSize(r#input: Any, r#approximate: Str, r#out: Any);
SILU opargSilu opargSiluGetWorkspaceSize(r#input: Any, r#out: Any);
COPY opargCopy opargCopyGetWorkspaceSize(r#input: Any, r#dtype: DataType, r#out: Any);
FILL opargFill opargFillGetWorkspaceSize(r#value: Any, r#size: Any, r#dtype: DataType, r#out: Any);
FOREACH_ADD opargForeachAdd opargForeachAddGetWorkspaceSize(r#input: Any, r#other: Any, r#alpha: Any, r#out: Any);
SUM opargSum opargSumGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
MEAN opargMean opargMeanGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
PROD opargProd opargProdGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
AMAX opargAmax opargAmaxGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
AMIN opargAmin opargAminGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
ARGMAX opargArgmax opargArgmaxGetWorkspaceSize(r#input: Any, r#dim: IntOrDefault, r#keepdim: Bool, r#out: Any);
VECTOR_NORM opargVectorNorm opargVectorNormGetWorkspaceSize(r#input: Any, r#ord: FloatOrDefault, r#dim: Any,
    r#keepdim: Bool, r#out: Any);
SOFTMAX opargSoftmax opargSoftmaxGetWorkspaceSize(r#input: Any, r#dim: Int, r#out: Any);
LOG_SOFTMAX opargLogSoftmax opargLogSoftmaxGetWorkspaceSize(r#input: Any, r#dim: Int, r#out: Any);
LAYER_NORM opargLayerNorm opargLayerNormGetWorkspaceSize(r#input: Any, r#normalized_shape: Any, r#weight: Any,
    r#bias: Any, r#eps: FloatOrDefault, r#out: Any);
RMS_NORM opargRmsNorm opargRmsNormGetWorkspaceSize(r#input: Any, r#normalized_shape: Any, r#weight: Any,
    r#eps: FloatOrDefault, r#out: Any);
ADD_LAYER_NORM opargAddLayerNorm opargAddLayerNormGetWorkspaceSize(r#input: Any, r#residual: Any,
    r#normalized_shape: Any, r#weight: Any, r#bias: Any, r#eps: FloatOrDefault, r#out: Any, r#sum: Any);
ADD_RMS_NORM opargAddRmsNorm opargAddRmsNormGetWorkspaceSize(r#input: Any, r#residual: Any, r#normalized_shape: Any,
    r#weight: Any, r#eps: FloatOrDefault, r#out: Any, r#sum: Any);
NATIVE_LAYER_NORM opargNativeLayerNorm opargNativeLayerNormGetWorkspaceSize(r#input: Any, r#normalized_shape: Any,
    r#weight: Any, r#bias: Any, r#eps: Any, r#residual: Any, r#sum_dtype: DataType, r#out: Any, r#mean: Any,
    r#rstd: Any, r#sum: Any);
NATIVE_RMS_NORM opargNativeRmsNorm opargNativeRmsNormGetWorkspaceSize(r#input: Any, r#normalized_shape: Any,
    r#weight: Any, r#bias: Any, r#eps: Any, r#residual: Any, r#sum_dtype: DataType, r#out: Any, r#rstd: Any,
    r#sum: Any);
LAYER_NORM_BACKWARD opargLayerNormBackward opargLayerNormBackwardGetWorkspaceSize(r#grad_out: Any, r#input: Any,
    r#normalized_shape: Any, r#mean: Any, r#rstd: Any, r#weight: Any, r#eps: Any, r#grad_input: Any, r#grad_weight: Any,
    r#grad_bias: Any);
RMS_NORM_BACKWARD opargRmsNormBackward opargRmsNormBackwardGetWorkspaceSize(r#grad_out: Any, r#input: Any,
    r#normalized_shape: Any, r#rstd: Any, r#weight: Any, r#eps: Any, r#grad_input: Any, r#grad_weight: Any,
    r#grad_bias: Any);
BATCH_NORM opargBatchNorm opargBatchNormGetWorkspaceSize(r#input: Any, r#running_mean: Any, r#running_var: Any,
    r#weight: Any, r#bias: Any, r#training: Bool, r#momentum: Any, r#eps: Any, r#is_rstd: Bool, r#out: Any, r#mean: Any,
    r#rstd: Any, r#next_mean: Any, r#next_var: Any);
BATCH_NORM_BACKWARD opargBatchNormBackward opargBatchNormBackwardGetWorkspaceSize(r#grad_out: Any, r#input: Any,
    r#weight: Any, r#mean: Any, r#rstd: Any, r#eps: Any, r#grad_input: Any, r#grad_weight: Any, r#grad_bias: Any);
CAT opargCat opargCatGetWorkspaceSize(r#tensors: Any, r#dim: IntOrDefault, r#out: Any);
INDEX_SELECT opargIndexSelect opargIndexSelectGetWorkspaceSize(r#input: Any, r#dim: Int, r#index: Any, r#out: Any);
EMBEDDING opargEmbedding opargEmbeddingGetWorkspaceSize(r#input: Any, r#weight: Any, r#out: Any);
NONZERO opargNonzero opargNonzeroGetWorkspaceSize(r#input: Any, r#out: Any, r#out_shape: Any);
MASKED_SELECT opargMaskedSelect opargMaskedSelectGetWorkspaceSize(r#input: Any, r#mask: Any, r#out: Any,
    r#out_shape: Any);
BLOCK_DEQUANTIZE opargBlockDequantize opargBlockDequantizeGetWorkspaceSize(r#input: Any, r#scale: Any,
    r#block_size: Any, r#is_negative_scale: Bool, r#dtype: DataType, r#out: Any);
BLOCK_QUANTIZE opargBlockQuantize opargBlockQuantizeGetWorkspaceSize(r#input: Any, r#block_size: Int,
    r#dim: IntOrDefault, r#dtype: DataType, r#scale_dtype: DataType, r#out: Any, r#scale: Any);
ADAMW opargAdamw opargAdamwGetWorkspaceSize(r#params: Any, r#grads: Any, r#exp_avgs: Any, r#exp_avg_sqs: Any, r#lr: Any,
    r#step: Any, r#betas: Any, r#eps: FloatOrDefault, r#weight_decay: FloatOrDefault);
CONVOLUTION opargConvolution opargConvolutionGetWorkspaceSize(r#input: Any, r#weight: Any, r#bias: Any, r#stride: Any,
    r#padding: Any, r#dilation: Any, r#groups: IntOrDefault, r#flip: Bool, r#out: Any);
CONVOLUTION_GRAD_INPUT opargConvolutionGradInput opargConvolutionGradInputGetWorkspaceSize(r#input_size: Any,
    r#weight: Any, r#grad_output: Any, r#stride: Any, r#padding: Any, r#dilation: Any, r#groups: IntOrDefault,
    r#flip: Bool, r#out: Any);
CONVOLUTION_GRAD_WEIGHT opargConvolutionGradWeight opargConvolutionGradWeightGetWorkspaceSize(r#input: Any,
    r#weight_size: Any, r#grad_output: Any, r#stride: Any, r#padding: Any, r#dilation: Any, r#groups: IntOrDefault,
    r#flip: Bool, r#out: Any);
MAX_POOL opargMaxPool opargMaxPoolGetWorkspaceSize(r#input: Any, r#kernel_size: Any, r#stride: Any, r#padding: Any,
    r#dilation: Any, r#ceil_mode: Bool, r#zero_padding: Bool, r#out: Any, r#indices: Any);
AVG_POOL opargAvgPool opargAvgPoolGetWorkspaceSize(r#input: Any, r#kernel_size: Any, r#stride: Any, r#padding: Any,
    r#ceil_mode: Bool, r#count_include_pad: Bool, r#divisor_override: IntOrDefault, r#out: Any);
MATMUL opargMatmul opargMatmulGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LINEAR opargLinear opargLinearGetWorkspaceSize(r#input: Any, r#weight: Any, r#bias: Any, r#activation: Str, r#out: Any);
SCALED_DOT_PRODUCT_ATTENTION opargScaledDotProductAttention opargScaledDotProductAttentionGetWorkspaceSize(
    r#query: Any, r#key: Any, r#value: Any, r#attn_mask: Any, r#dropout_p: FloatOrDefault, r#is_causal: Bool,
    r#scale: FloatOrDefault, r#enable_gqa: Bool, r#out: Any);
ATTENTION opargAttention opargAttentionGetWorkspaceSize(r#query: Any, r#key: Any, r#value: Any, r#attn_mask: Any,
    r#query_lengths: Any, r#key_lengths: Any, r#scale: Any, r#window_left: IntOrDefault, r#window_right: IntOrDefault,
    r#bottom_right: Bool, r#diagonal: IntOrDefault, r#out: Any, r#logsumexp: Any, r#max_score: Any);
ATTENTION_BACKWARD opargAttentionBackward opargAttentionBackwardGetWorkspaceSize(r#grad_out: Any, r#query: Any,
    r#key: Any, r#value: Any, r#out: Any, r#logsumexp: Any, r#attn_mask: Any, r#query_lengths: Any, r#key_lengths: Any,
    r#scale: Any, r#window_left: IntOrDefault, r#window_right: IntOrDefault, r#bottom_right: Bool,
    r#diagonal: IntOrDefault, r#grad_query: Any, r#grad_key: Any, r#grad_value: Any, r#grad_mask: Any);
DECODE_ATTENTION opargDecodeAttention opargDecodeAttentionGetWorkspaceSize(r#query: Any, r#key_cache: Any,
    r#value_cache: Any, r#lengths: Any, r#key: Any, r#value: Any, r#scale: FloatOrDefault, r#out: Any);
ROTARY_EMBEDDING opargRotaryEmbedding opargRotaryEmbeddingGetWorkspaceSize(r#input: Any, r#cos: Any, r#sin: Any,
    r#interleaved: Bool, r#out: Any);
}
