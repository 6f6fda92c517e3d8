//! Finds an operator's name in its C++ symbol, which joins the name and the overload's name with an underscore.
//!
//! The lists cover PyTorch 2.4 to 2.16. An operator with a new lower-case overload keeps that overload in its name.

/// The lower-case overloads, without a final `_out`.
const OVERLOADS: &str = "\
    a all array atol_rtol_float atol_rtol_tensor b beta bin_ct bins_tensor ccol_row_value ccol_row_value_size center \
    comp_plain_value comp_plain_value_size correction correction_names crow_col_value crow_col_value_size decimals \
    deprecated dim dim_dtype dim_int dim_max dim_min dim_values dimname dimname_src dimname_stable dimname_value \
    dimname_values dimname_values_stable dims dtype dtype_layout dx eigenvalues ellipsis_idx float float_float \
    fullcoverage generator generator_with_names grad_input indexing indices_size input int int_bins low low_dtype \
    low_generator low_generator_dtype m memory_format msg n_scalar named_out_dim names names_dim names_dim_max \
    names_dim_min names_dim_values names_dtype no_stats ntonly ord_str other other_scalar out_ out_mode \
    out_rcond_tensor out_tol_tensor output output_mask p_str padding padding_idx periodic periodic_alpha \
    periodic_alpha_beta rcond_tensor result scalararray scalarint scalarrayarray scalarrayint sections self self_int \
    self_scalar source sparse_dim src stable start start_step step str_ord tensor_indices_or_sections tensor_lr \
    tensor_qparams tensorarray tensorarrayint tol_tensor two unary using_ints using_names value value_reduce values \
    values_stable vec x x_scalar";

/// The symbols that the rules would split wrongly, as `operator` or `operator.overload`.
const EXCEPTIONS: &str = "\
    _add_batch_dim _cast_Byte _cast_Char _cast_Double _cast_Float _cast_Half _cast_Int _cast_Long _cast_Short \
    _fake_quantize_per_tensor_affine_cachemask_tensor_qparams _flash_attention_forward.quantized \
    _linalg_slogdet.sign _nested_get_values _remove_batch_dim _resize_output \
    _scaled_dot_product_flash_attention.quantized _sparse_compressed_tensor_with_dims _sparse_coo_tensor_with_dims \
    _sparse_mm.reduce affine_grid_generator bernoulli.p cudnn_affine_grid_generator dense_dim dequantize.tensors \
    gru.data linalg__powsum linalg_eigh.eigvals linalg_inv_ex.inverse lstm.data matrix_H \
    mkldnn_linear_backward_input moveaxis.intlist movedim.intlist nanquantile.scalar norm_except_dim numpy_T \
    quantile.scalar quantize_per_tensor.tensors random.from random.to refine_names rnn_relu.data rnn_tanh.data \
    scatter.reduce sparse_coo_tensor.indices sparse_coo_tensor.size sparse_dim split.sizes take_along_dim \
    tensor_split.indices to.device unique_dim";

/// `add_` for `add__Tensor`, and `to` for `to_dtype_layout`.
pub(super) fn operator_of(symbol: &str) -> &str {
    let symbol = symbol.strip_suffix("_out").unwrap_or(symbol);
    let exception = EXCEPTIONS.split(' ').find_map(|entry| {
        let is_same = entry.split(['.', '_']).eq(symbol.split('_'));
        is_same.then(|| entry.find('.').unwrap_or(entry.len()))
    });
    &symbol[..exception.unwrap_or_else(|| name_length(symbol))]
}

fn name_length(symbol: &str) -> usize {
    // Python's special methods, such as `__and__`, and then in-place operators.
    if let Some(at) = symbol.strip_prefix("__").and_then(|rest| rest.find("__")) {
        return at + "____".len();
    }
    if let Some(at) = symbol.find("__") {
        return at + 1;
    }
    let joints = |text: &str| Vec::from_iter(text.match_indices('_').map(|it| it.0));
    let is_before_type = |&at: &usize| symbol[at + 1..].starts_with(char::is_uppercase);
    let lower = &symbol[..joints(symbol).into_iter().find(is_before_type).unwrap_or(symbol.len())];
    let lower = lower.strip_suffix("_out").unwrap_or(lower);
    let is_before_overload =
        |&at: &usize| at > 0 && OVERLOADS.split(' ').any(|it| it == &lower[at + 1..]);
    joints(lower).into_iter().find(is_before_overload).unwrap_or(lower.len())
}
