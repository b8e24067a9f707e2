/* SPDX-License-Identifier: GPL-2.0 */
/* These former names remain only until their last callers have been converted. */
#define rf_rule_takes rf_rule_matches
#define rf_filter_takes rf_filter_matches
#define rf_clause_lists rf_clause_contains
#define rf_clause_lists_origin rf_clause_contains_origin
#define RF_TAKES_RECEIVE RF_CONSUMES_RECV
#define RF_IS_FRESH RF_HAS_NEW_PSN
#define RF_IS_NEXT RF_HAS_EXPECTED_PSN
#define RF_HAS_SENDER RF_HAS_SENDER_QPN
#define RF_NONE_IS_LATE RF_NO_REORDER_PENDING
#define RF_HAS_OWN_PSN RF_HAS_ORIGINAL_PSN
#define rf_switch_port_stops rf_switch_port_match_pause
#define rf_retx_doubt rf_retx_note_ambiguous
#define rf_retx_start_hearing rf_retx_note_paired
#define rf_retx_absorb rf_retx_merge
#define rf_retx_is_skipped rf_retx_skips_data
#define rf_retx_forgive rf_retx_assume_data_received
#define rf_retx_assume_answered rf_retx_assume_acked
#define RF_OWED_MAX RF_READ_RANGES_MAX
#define RF_PKT_OWES_DATA RF_PKT_AWAITS_DATA
#define rf_end_announce rf_end_set_cm
#define rf_end_is_answered_by rf_end_match_cm_reply
#define rf_pairing_offer rf_pairing_score
#define rf_pairing_choice rf_pairing_best
#define rf_pairing_doubt rf_pairing_note_ambiguous
#define rf_psn_see rf_psn_track
#define rf_psn_let_through rf_psn_forwarded
#define rf_packet_seal rf_packet_set_icrc
#define rf_packet_mark rf_packet_set_ce
#define rf_packet_is_marked rf_packet_has_ce
#define rf_selection_takes_link rf_selection_matches_link
#define rf_selection_takes_qp rf_selection_matches_qp
#define rf_selection_takes_item rf_selection_matches_item
#define rf_selector_names RF_NAMES(rf_selectors)
#define RF_PROCESS_SELECTORS (BIT(RF_SEL_PID) | BIT(RF_SEL_TREE) | BIT(RF_SEL_COMM) | BIT(RF_SEL_CGROUP))
