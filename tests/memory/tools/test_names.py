"""The guess from a tool's name. The names are from several domains and MCP servers, and are model-labelled."""

import pytest

from memory.tools.names import name_words, suggests_read_only

READ_ONLY = """
    get_order get_refund_status list_commits search_direct_flight find_user_id_by_email look_up_patient lookupAccount
    check_availability checkBalance count_tokens describe_table read_text_file view_cart show_invoice query_metrics
    retrieve_policy fetch calculate think Read Grep Glob LS WebFetch WebSearch brave_web_search search_in_files
    crm.searchContacts files.list s3:GetObject github/get_me mcp__files__read_file mcp_shop__get_order
    jira_get_issue kubectl_describe order_lookup API-retrieve-a-page get-library-docs GET_BALANCE getHTTPStatus
    search_and_fetch get_workflow_run
"""
CHANGING = """
    cancel_order book_reservation refund send_certificate transfer_to_human_agents Bash Edit TodoWrite git_commit
    check_in_guest checkOutBook check_guest_in check_off_task checkout git_checkout get_rid_of_duplicates
    find_and_replace findOneAndUpdate get_or_create_user fetch_then_archive read_and_acknowledge search_replace
    read_write_file apt_get_install list_item_for_sale
    mark_read mark_all_notifications_read deposit_check share_list save_search run_query write_query query_sql
    rebuild_search_index reorder_list_items refresh_materialized_view reset_count cancel_show add_to_list
    contacts.delete lists.create search.reindex mcp__search__clear_index chat.postMessage compute_instances_stop
    verify_email validate_ticket getaway_booking listen_on_port 退款 _
"""
# These only read, but their names could as well be those of tools that do not.
IN_DOUBT = """
    slack_list_channels pods_list issue_read git_status directory_tree browser_snapshot conversations.history
    get_terms_and_conditions check_item_in_stock get_update_status sequentialthinking
"""


@pytest.mark.parametrize("name", READ_ONLY.split())
def test_name_with_a_reading_verb_suggests_read_only(name):
    assert suggests_read_only(name)


@pytest.mark.parametrize("name", [*CHANGING.split(), *IN_DOUBT.split(), ""])
def test_any_other_name_does_not(name):
    assert not suggests_read_only(name)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("get_order-by.id", "get order by id"),
        ("getHTTPStatus", "get http status"),
        ("ADDRESS_LINE2", "address line"),
        ("prénomClient", "prénom client"),
    ],
)
def test_name_is_split_into_words(name, words):
    assert name_words(name) == tuple(words.split())
