#pragma once

// The keys of published configs that change no result of spool's. Every other one is followed, or
// refused.

#include <string_view>

namespace spool::detail::harmless {

/// In config.json: the model's history, how it was first drawn, how transformers runs it, and heads
/// that spool does not build.
inline constexpr std::string_view in_config =
    "architectures transformers_version torch_dtype dtype name_or_path model_name unsloth_version "
    "unsloth_fixed is_llama_config finetuning_task task_specific_params tokenizer_class prefix "
    "initializer_range initializer_factor use_cache gradient_checkpointing return_dict output_past "
    "output_attentions output_hidden_states torchscript use_bfloat16 tf_legacy_loss pretraining_tp "
    "chunk_size_feed_forward reorder_and_upcast_attn attn_implementation tie_encoder_decoder "
    "n_ctx n_special predict_special_tokens directionality bos_token_id eos_token_id pad_token_id "
    "sep_token_id cls_token_id mask_token_id unk_token_id eos_token_ids decoder_start_token_id "
    "id2label label2id num_labels problem_type classifier_dropout tie_word_embeddings "
    "summary_type summary_use_proj summary_activation summary_proj_to_labels summary_first_dropout "
    "pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers pooler_size_per_head "
    "pooler_type sbert_ce_default_activation_function sentence_transformers "
    "qa_dropout seq_classif_dropout sinusoidal_pos_embds tie_weights_ "
    "num_features label_names label_descriptions ";

/// Settings of generation. Older configs list them all, also for a model that does not generate.
inline constexpr std::string_view of_generation =
    "do_sample temperature top_k top_p typical_p max_length min_length num_beams num_beam_groups "
    "diversity_penalty repetition_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size "
    "bad_words_ids num_return_sequences forced_bos_token_id forced_eos_token_id suppress_tokens "
    "begin_suppress_tokens exponential_decay_length_penalty ";

/// Beside those: what only other ways of running use.
inline constexpr std::string_view in_generation =
    "transformers_version bos_token_id pad_token_id decoder_start_token_id use_cache output_scores "
    "output_attentions output_hidden_states output_logits return_dict_in_generate length_penalty "
    "early_stopping remove_invalid_values renormalize_logits cache_implementation ";

/// In timm's pretrained_cfg. The test sizes are for a second, larger way to evaluate.
inline constexpr std::string_view in_preparation =
    "tag custom_load fixed_input_size test_input_size test_crop_pct min_input_size pool_size "
    "test_pool_size first_conv classifier num_classes label_offset license description notes url "
    "origin_url paper_ids paper_name hf_hub_id hf_hub_filename source architecture ";

}  // namespace spool::detail::harmless
