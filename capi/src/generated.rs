//! Made by `tests/generated.rs`: each op, the names of its C functions, and their arguments.

crate::typed::typed_ops! {
ADD opargAdd opargAddGetWorkspaceSize(r#input: Any, r#other: Any, r#alpha: Any, r#out: Any);
SUB opargSub opargSubGetWorkspaceSize(r#input: Any, r#other: Any, r#alpha: Any, r#out: Any);
MUL opargMul opargMulGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
DIV opargDiv opargDivGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
MAXIMUM opargMaximum opargMaximumGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
MINIMUM opargMinimum opargMinimumGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
FMAX opargFmax opargFmaxGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
FMIN opargFmin opargFminGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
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
ISNAN opargIsnan opargIsnanGetWorkspaceSize(r#input: Any, r#out: Any);
ISINF opargIsinf opargIsinfGetWorkspaceSize(r#input: Any, r#out: Any);
ISFINITE opargIsfinite opargIsfiniteGetWorkspaceSize(r#input: Any, r#out: Any);
SIGNBIT opargSignbit opargSignbitGetWorkspaceSize(r#input: Any, r#out: Any);
WHERE opargWhere opargWhereGetWorkspaceSize(r#condition: Any, r#input: Any, r#other: Any, r#out: Any);
NEG opargNeg opargNegGetWorkspaceSize(r#input: Any, r#out: Any);
ABS opargAbs opargAbsGetWorkspaceSize(r#input: Any, r#out: Any);
SIGN opargSign opargSignGetWorkspaceSize(r#input: Any, r#out: Any);
SQUARE opargSquare opargSquareGetWorkspaceSize(r#input: Any, r#out: Any);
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
SIN opargSin opargSinGetWorkspaceSize(r#input: Any, r#out: Any);
COS opargCos opargCosGetWorkspaceSize(r#input: Any, r#out: Any);
TAN opargTan opargTanGetWorkspaceSize(r#input: Any, r#out: Any);
ASIN opargAsin opargAsinGetWorkspaceSize(r#input: Any, r#out: Any);
ACOS opargAcos opargAcosGetWorkspaceSize(r#input: Any, r#out: Any);
ATAN opargAtan opargAtanGetWorkspaceSize(r#input: Any, r#out: Any);
SINH opargSinh opargSinhGetWorkspaceSize(r#input: Any, r#out: Any);
COSH opargCosh opargCoshGetWorkspaceSize(r#input: Any, r#out: Any);
ASINH opargAsinh opargAsinhGetWorkspaceSize(r#input: Any, r#out: Any);
ACOSH opargAcosh opargAcoshGetWorkspaceSize(r#input: Any, r#out: Any);
ATANH opargAtanh opargAtanhGetWorkspaceSize(r#input: Any, r#out: Any);
EXP2 opargExp2 opargExp2GetWorkspaceSize(r#input: Any, r#out: Any);
EXPM1 opargExpm1 opargExpm1GetWorkspaceSize(r#input: Any, r#out: Any);
LOG2 opargLog2 opargLog2GetWorkspaceSize(r#input: Any, r#out: Any);
LOG10 opargLog10 opargLog10GetWorkspaceSize(r#input: Any, r#out: Any);
LOG1P opargLog1p opargLog1pGetWorkspaceSize(r#input: Any, r#out: Any);
ERFC opargErfc opargErfcGetWorkspaceSize(r#input: Any, r#out: Any);
ERFINV opargErfinv opargErfinvGetWorkspaceSize(r#input: Any, r#out: Any);
LGAMMA opargLgamma opargLgammaGetWorkspaceSize(r#input: Any, r#out: Any);
RECIPROCAL opargReciprocal opargReciprocalGetWorkspaceSize(r#input: Any, r#out: Any);
ATAN2 opargAtan2 opargAtan2GetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
HYPOT opargHypot opargHypotGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LOGADDEXP opargLogaddexp opargLogaddexpGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
COPYSIGN opargCopysign opargCopysignGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
CEIL opargCeil opargCeilGetWorkspaceSize(r#input: Any, r#out: Any);
FLOOR opargFloor opargFloorGetWorkspaceSize(r#input: Any, r#out: Any);
TRUNC opargTrunc opargTruncGetWorkspaceSize(r#input: Any, r#out: Any);
FRAC opargFrac opargFracGetWorkspaceSize(r#input: Any, r#out: Any);
ROUND opargRound opargRoundGetWorkspaceSize(r#input: Any, r#decimals: IntOrDefault, r#out: Any);
FLOOR_DIVIDE opargFloorDivide opargFloorDivideGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
REMAINDER opargRemainder opargRemainderGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
FMOD opargFmod opargFmodGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
BITWISE_NOT opargBitwiseNot opargBitwiseNotGetWorkspaceSize(r#input: Any, r#out: Any);
BITWISE_AND opargBitwiseAnd opargBitwiseAndGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
BITWISE_OR opargBitwiseOr opargBitwiseOrGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
BITWISE_XOR opargBitwiseXor opargBitwiseXorGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
BITWISE_LEFT_SHIFT opargBitwiseLeftShift opargBitwiseLeftShiftGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
BITWISE_RIGHT_SHIFT opargBitwiseRightShift opargBitwiseRightShiftGetWorkspaceSize(r#input: Any, r#other: Any,
    r#out: Any);
SILU_AND_MUL opargSiluAndMul opargSiluAndMulGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
COPY opargCopy opargCopyGetWorkspaceSize(r#input: Any, r#dtype: DataType, r#out: Any);
FILL opargFill opargFillGetWorkspaceSize(r#value: Any, r#size: Any, r#dtype: DataType, r#out: Any);
ARANGE opargArange opargArangeGetWorkspaceSize(r#start: Float, r#end: FloatOrDefault, r#step: FloatOrDefault,
    r#dtype: DataType, r#out: Any);
FOREACH_ADD opargForeachAdd opargForeachAddGetWorkspaceSize(r#input: Any, r#other: Any, r#alpha: Any, r#out: Any);
SUM opargSum opargSumGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
MEAN opargMean opargMeanGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
PROD opargProd opargProdGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
AMAX opargAmax opargAmaxGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
AMIN opargAmin opargAminGetWorkspaceSize(r#input: Any, r#dim: Any, r#keepdim: Bool, r#out: Any);
ARGMAX opargArgmax opargArgmaxGetWorkspaceSize(r#input: Any, r#dim: IntOrDefault, r#keepdim: Bool, r#out: Any);
ARGMIN opargArgmin opargArgminGetWorkspaceSize(r#input: Any, r#dim: IntOrDefault, r#keepdim: Bool, r#out: Any);
VECTOR_NORM opargVectorNorm opargVectorNormGetWorkspaceSize(r#input: Any, r#ord: FloatOrDefault, r#dim: Any,
    r#keepdim: Bool, r#out: Any);
CUMSUM opargCumsum opargCumsumGetWorkspaceSize(r#input: Any, r#dim: Int, r#dtype: DataType, r#out: Any);
SOFTMAX opargSoftmax opargSoftmaxGetWorkspaceSize(r#input: Any, r#dim: Int, r#out: Any);
LOG_SOFTMAX opargLogSoftmax opargLogSoftmaxGetWorkspaceSize(r#input: Any, r#dim: Int, r#out: Any);
CROSS_ENTROPY opargCrossEntropy opargCrossEntropyGetWorkspaceSize(r#input: Any, r#target: Any, r#weight: Any,
    r#ignore_index: IntOrDefault, r#reduction: Str, r#label_smoothing: FloatOrDefault, r#out: Any);
CROSS_ENTROPY_BACKWARD opargCrossEntropyBackward opargCrossEntropyBackwardGetWorkspaceSize(r#grad_out: Any,
    r#input: Any, r#target: Any, r#weight: Any, r#ignore_index: IntOrDefault, r#reduction: Str,
    r#label_smoothing: FloatOrDefault, r#out: Any);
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
EMBEDDING_BACKWARD opargEmbeddingBackward opargEmbeddingBackwardGetWorkspaceSize(r#grad_out: Any, r#input: Any,
    r#num_weights: Int, r#padding_idx: IntOrDefault, r#scale_grad_by_freq: Bool, r#out: Any);
GATHER opargGather opargGatherGetWorkspaceSize(r#input: Any, r#dim: Int, r#index: Any, r#out: Any);
SCATTER opargScatter opargScatterGetWorkspaceSize(r#input: Any, r#dim: Int, r#index: Any, r#src: Any, r#reduce: Str,
    r#out: Any);
SCATTER_ADD opargScatterAdd opargScatterAddGetWorkspaceSize(r#input: Any, r#dim: Int, r#index: Any, r#src: Any,
    r#out: Any);
INDEX_PUT opargIndexPut opargIndexPutGetWorkspaceSize(r#input: Any, r#indices: Any, r#values: Any, r#accumulate: Bool,
    r#out: Any);
NONZERO opargNonzero opargNonzeroGetWorkspaceSize(r#input: Any, r#out: Any, r#out_shape: Any);
MASKED_SELECT opargMaskedSelect opargMaskedSelectGetWorkspaceSize(r#input: Any, r#mask: Any, r#out: Any,
    r#out_shape: Any);
SORT opargSort opargSortGetWorkspaceSize(r#input: Any, r#dim: IntOrDefault, r#descending: Bool, r#stable: Bool,
    r#values: Any, r#indices: Any);
ARGSORT opargArgsort opargArgsortGetWorkspaceSize(r#input: Any, r#dim: IntOrDefault, r#descending: Bool, r#stable: Bool,
    r#out: Any);
TOPK opargTopk opargTopkGetWorkspaceSize(r#input: Any, r#k: Int, r#dim: IntOrDefault, r#largest: Bool, r#sorted: Bool,
    r#values: Any, r#indices: Any);
RAND opargRand opargRandGetWorkspaceSize(r#size: Any, r#seed: Any, r#offset: Any, r#low: Any, r#high: Any,
    r#dtype: DataType, r#out: Any);
RANDN opargRandn opargRandnGetWorkspaceSize(r#size: Any, r#seed: Any, r#offset: Any, r#mean: Any, r#std: Any,
    r#dtype: DataType, r#out: Any);
RANDINT opargRandint opargRandintGetWorkspaceSize(r#low: Any, r#high: Any, r#size: Any, r#seed: Any, r#offset: Any,
    r#dtype: DataType, r#out: Any);
SAMPLE opargSample opargSampleGetWorkspaceSize(r#logits: Any, r#seed: Any, r#offset: Any, r#temperature: Any,
    r#top_k: Any, r#top_p: Any, r#out: Any);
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
MAX_POOL_BACKWARD opargMaxPoolBackward opargMaxPoolBackwardGetWorkspaceSize(r#grad_out: Any, r#indices: Any,
    r#input_size: Any, r#kernel_size: Any, r#stride: Any, r#padding: Any, r#dilation: Any, r#ceil_mode: Bool,
    r#out: Any);
AVG_POOL_BACKWARD opargAvgPoolBackward opargAvgPoolBackwardGetWorkspaceSize(r#grad_out: Any, r#input_size: Any,
    r#kernel_size: Any, r#stride: Any, r#padding: Any, r#ceil_mode: Bool, r#count_include_pad: Bool,
    r#divisor_override: IntOrDefault, r#out: Any);
MATMUL opargMatmul opargMatmulGetWorkspaceSize(r#input: Any, r#other: Any, r#out: Any);
LINEAR opargLinear opargLinearGetWorkspaceSize(r#input: Any, r#weight: Any, r#bias: Any, r#activation: Str, r#out: Any);
SCALED_LINEAR opargScaledLinear opargScaledLinearGetWorkspaceSize(r#input: Any, r#weight: Any, r#input_scale: Any,
    r#weight_scale: Any, r#bias: Any, r#input_block_size: Any, r#weight_block_size: Any, r#weight_dtype: DataType,
    r#activation: Str, r#dtype: DataType, r#out: Any);
GROUPED_MATMUL opargGroupedMatmul opargGroupedMatmulGetWorkspaceSize(r#input: Any, r#weight: Any, r#offsets: Any,
    r#input_index: Any, r#out_index: Any, r#offsets_are_starts: Bool, r#out: Any);
GROUPED_MATMUL_GRAD_WEIGHT opargGroupedMatmulGradWeight opargGroupedMatmulGradWeightGetWorkspaceSize(r#input: Any,
    r#grad_out: Any, r#offsets: Any, r#offsets_are_starts: Bool, r#out: Any);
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
EXTENDED_ATTENTION opargExtendedAttention opargExtendedAttentionGetWorkspaceSize(r#query: Any, r#key: Any, r#value: Any,
    r#attn_mask: Any, r#query_lengths: Any, r#key_lengths: Any, r#scale: Any, r#window_left: IntOrDefault,
    r#window_right: IntOrDefault, r#bottom_right: Bool, r#diagonal: IntOrDefault, r#softcap: FloatOrDefault,
    r#alibi_slopes: Any, r#sinks: Any, r#block_mask: Any, r#dropout_p: FloatOrDefault, r#seed: Any, r#offset: Any,
    r#dropout_mask: Any, r#dropout_scale: Any, r#query_scale: Any, r#key_scale: Any, r#value_scale: Any,
    r#weight_scale: Any, r#weight_descale: Any, r#out_scale: Any, r#out: Any, r#logsumexp: Any, r#max_score: Any,
    r#amax_weights: Any, r#amax_out: Any, r#kept: Any);
EXTENDED_ATTENTION_BACKWARD opargExtendedAttentionBackward opargExtendedAttentionBackwardGetWorkspaceSize(
    r#grad_out: Any, r#query: Any, r#key: Any, r#value: Any, r#out: Any, r#logsumexp: Any, r#attn_mask: Any,
    r#query_lengths: Any, r#key_lengths: Any, r#scale: Any, r#window_left: IntOrDefault, r#window_right: IntOrDefault,
    r#bottom_right: Bool, r#diagonal: IntOrDefault, r#softcap: FloatOrDefault, r#alibi_slopes: Any, r#sinks: Any,
    r#block_mask: Any, r#dropout_p: FloatOrDefault, r#seed: Any, r#offset: Any, r#dropout_mask: Any,
    r#dropout_scale: Any, r#grad_query: Any, r#grad_key: Any, r#grad_value: Any, r#grad_mask: Any, r#grad_sinks: Any);
VARLEN_ATTENTION opargVarlenAttention opargVarlenAttentionGetWorkspaceSize(r#query: Any, r#key: Any, r#value: Any,
    r#query_offsets: Any, r#key_offsets: Any, r#max_queries: IntOrDefault, r#max_keys: IntOrDefault, r#scale: Any,
    r#window_left: IntOrDefault, r#window_right: IntOrDefault, r#softcap: FloatOrDefault, r#alibi_slopes: Any,
    r#sinks: Any, r#dropout_p: FloatOrDefault, r#seed: Any, r#offset: Any, r#out: Any, r#logsumexp: Any);
VARLEN_ATTENTION_BACKWARD opargVarlenAttentionBackward opargVarlenAttentionBackwardGetWorkspaceSize(r#grad_out: Any,
    r#query: Any, r#key: Any, r#value: Any, r#out: Any, r#logsumexp: Any, r#query_offsets: Any, r#key_offsets: Any,
    r#max_queries: IntOrDefault, r#max_keys: IntOrDefault, r#scale: Any, r#window_left: IntOrDefault,
    r#window_right: IntOrDefault, r#softcap: FloatOrDefault, r#alibi_slopes: Any, r#sinks: Any,
    r#dropout_p: FloatOrDefault, r#seed: Any, r#offset: Any, r#grad_query: Any, r#grad_key: Any, r#grad_value: Any,
    r#grad_sinks: Any);
PAGED_ATTENTION opargPagedAttention opargPagedAttentionGetWorkspaceSize(r#query: Any, r#key_cache: Any,
    r#value_cache: Any, r#page_table: Any, r#key_lengths: Any, r#query_offsets: Any, r#max_queries: IntOrDefault,
    r#scale: Any, r#is_causal: Bool, r#window_left: IntOrDefault, r#softcap: FloatOrDefault, r#alibi_slopes: Any,
    r#sinks: Any, r#key_scale: Any, r#value_scale: Any, r#out: Any);
WRITE_PAGES opargWritePages opargWritePagesGetWorkspaceSize(r#key: Any, r#value: Any, r#key_cache: Any,
    r#value_cache: Any, r#page_table: Any, r#key_lengths: Any, r#query_offsets: Any, r#key_scale: Any,
    r#value_scale: Any);
ROTARY_EMBEDDING opargRotaryEmbedding opargRotaryEmbeddingGetWorkspaceSize(r#input: Any, r#cos: Any, r#sin: Any,
    r#interleaved: Bool, r#out: Any);
ROTARY_EMBEDDING_AT opargRotaryEmbeddingAt opargRotaryEmbeddingAtGetWorkspaceSize(r#input: Any, r#cos: Any, r#sin: Any,
    r#positions: Any, r#interleaved: Bool, r#out: Any);
ALL_REDUCE opargAllReduce opargAllReduceGetWorkspaceSize(r#input: Any, r#communicator: Int, r#op: Str, r#out: Any);
REDUCE_SCATTER opargReduceScatter opargReduceScatterGetWorkspaceSize(r#input: Any, r#communicator: Int, r#op: Str,
    r#dim: IntOrDefault, r#out: Any);
ALL_GATHER opargAllGather opargAllGatherGetWorkspaceSize(r#input: Any, r#communicator: Int, r#dim: IntOrDefault,
    r#out: Any);
BROADCAST opargBroadcast opargBroadcastGetWorkspaceSize(r#input: Any, r#communicator: Int, r#src: IntOrDefault,
    r#out: Any);
ALL_TO_ALL opargAllToAll opargAllToAllGetWorkspaceSize(r#input: Any, r#communicator: Int, r#output_split_sizes: Any,
    r#input_split_sizes: Any, r#out: Any);
SEND opargSend opargSendGetWorkspaceSize(r#input: Any, r#communicator: Int, r#dst: Int);
RECV opargRecv opargRecvGetWorkspaceSize(r#communicator: Int, r#src: Int, r#size: Any, r#dtype: DataType, r#out: Any);
SEND_RECV opargSendRecv opargSendRecvGetWorkspaceSize(r#input: Any, r#communicator: Int, r#dst: Int, r#src: Int,
    r#out: Any);
}
