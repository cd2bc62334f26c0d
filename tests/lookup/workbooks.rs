//! Importing xlsx workbooks.

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};

use super::{
    files::{TYPED_CONFIG, assert_customer_tiers, assert_refused, get_balance},
    *,
};

fn create_format(format_code: &str) -> Format {
    Format::new().set_num_format(format_code)
}

/// Builds a workbook with a header row, followed by the rows that `write_rows` writes.
fn build_workbook(write_rows: impl FnOnce(&mut Worksheet)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    write_rows(sheet.write_row(0, 0, ["customerId", "tier", "balance"]).unwrap());
    workbook.save_to_buffer().unwrap()
}

#[tokio::test]
async fn sheet_is_selected_by_header_and_cells_keep_their_values() {
    let sandbox = support::start_sandbox(TYPED_CONFIG).await;
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "Notes").unwrap();
    let sheet = workbook.add_worksheet().set_name("Customers").unwrap();
    sheet.write(0, 1, "Customer report").unwrap();
    sheet.write_row(2, 1, ["Customer ID", "Tier", "Balance"]).unwrap();
    sheet.write_with_format(3, 1, 7, &create_format("00000")).unwrap();
    let date = ExcelDateTime::from_ymd(2026, 3, 2).unwrap();
    sheet.write_with_format(3, 2, date, &create_format("dd/mm/yy")).unwrap();
    sheet.write(3, 3, 0.1 + 0.2).unwrap();
    sheet.write(4, 1, 4_155_550_101_u32).unwrap().write(4, 2, "numeric").unwrap();
    import_file(&sandbox, workbook.save_to_buffer().unwrap(), &[]).await;
    assert_customer_tiers(&sandbox, &[("00007", "2026-03-02"), ("4155550101", "numeric")]).await;
    assert_eq!(get_balance(&sandbox, "00007").await, 0.3);

    let second_sheet = workbook.add_worksheet().set_name("Cards").unwrap();
    second_sheet.write_row(0, 0, ["customerId", "tier", "balance"]).unwrap();
    second_sheet.write(1, 0, 4_111_111_111_111_110_f64).unwrap();
    let bytes = workbook.save_to_buffer().unwrap();
    assert_refused(&sandbox, &bytes, &[], "choose one with --sheet").await;
    let expected = "line 2: customerId: \"4.11111111111111E+15\"";
    assert_refused(&sandbox, &bytes, &["--sheet", "cards"], expected).await;
}

#[tokio::test]
async fn numeric_cell_ignores_decimal_option_and_code_keeps_its_format() {
    let sandbox = support::start_sandbox(TYPED_CONFIG).await;
    let bytes = build_workbook(|sheet| {
        sheet.write_with_format(1, 0, 2138, &create_format("00000;@")).unwrap();
        let zip_code = create_format("[<=99999]00000;00000\\-0000");
        sheet.write_with_format(1, 1, 21_381_234, &zip_code).unwrap().write(1, 2, 3.125).unwrap();
        sheet.write_row(2, 0, ["C2", "text", "3.125"]).unwrap();
    });
    import_file(&sandbox, bytes, &["--decimal", "comma"]).await;
    assert_customer_tiers(&sandbox, &[("02138", "02138-1234"), ("2138", "not found")]).await;
    assert_eq!(get_balance(&sandbox, "02138").await, 3.125);
    assert_eq!(get_balance(&sandbox, "C2").await, 3125.0);
}

#[tokio::test]
async fn formula_needs_saved_result() {
    let sandbox = support::start_sandbox(TYPED_CONFIG).await;
    let build_with_result = |result: &str| {
        build_workbook(|sheet| {
            sheet.set_formula_result_default(result).write(1, 0, "C1").unwrap();
            sheet.write(1, 2, Formula::new("=900+50")).unwrap();
        })
    };
    // Libraries that do not evaluate formulas save either no cached result or 0.
    for placeholder in ["", "0"] {
        assert_refused(&sandbox, build_with_result(placeholder), &[], "no saved result").await;
    }
    import_file(&sandbox, build_with_result("950"), &[]).await;
    assert_eq!(get_balance(&sandbox, "C1").await, 950.0);
}

#[tokio::test]
async fn merged_cell_applies_to_each_row_and_footer_is_excluded() {
    let sandbox = support::start_sandbox(TYPED_CONFIG).await;
    for footer_row in [4, 6] {
        let bytes = build_workbook(|sheet| {
            sheet.write_column(1, 0, ["C1", "C2", "C3"]).unwrap();
            sheet.merge_range(1, 1, 2, 1, "gold", &Format::new()).unwrap();
            sheet.write(footer_row, 0, "Exported on 2 March").unwrap();
        });
        assert!(import_file(&sandbox, bytes, &[]).await.contains("Keys: 3."));
    }
    let cases = [("C2", "gold"), ("C3", "standard"), ("Exported on 2 March", "not found")];
    assert_customer_tiers(&sandbox, &cases).await;

    let bytes = build_workbook(|sheet| {
        sheet.write(1, 0, "C1").unwrap().merge_range(1, 1, 1, 2, "closed", &Format::new()).unwrap();
    });
    assert_refused(&sandbox, bytes, &[], "line 2: balance: \"\" is merged").await;
}

#[tokio::test]
async fn id_keeps_its_literal_prefix_and_fractional_id_is_refused() {
    let sandbox = support::start_sandbox(TYPED_CONFIG).await;
    let build_with_id = |id: f64, format_code: &str| {
        build_workbook(|sheet| {
            sheet.write_with_format(1, 0, id, &create_format(format_code)).unwrap();
            sheet.write(1, 1, "gold").unwrap();
        })
    };
    import_file(&sandbox, build_with_id(7.0, "\"C-\"General"), &[]).await;
    assert_customer_tiers(&sandbox, &[("C-7", "gold"), ("7", "not found")]).await;
    assert_refused(&sandbox, build_with_id(10.1, "0.00"), &[], "is a fraction").await;
}
