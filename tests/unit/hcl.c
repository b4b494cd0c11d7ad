#include "module/terraform/hcl.h"
#include "loader/base/buf.h"
#include "loader/base/text.h"
#include "module/terraform/backend.h"
#include "tests/unit/unit.h"

/* A letter for each kind, and the text where it varies. */
static const char *spell(struct rg_hcl_tokens tokens)
{
	static const char *const marks[] = {
		".", "!", ";", "n:", "d:", "", "(", "t:", "", "", ")"
	};
	struct rg_buf seen = { .pool = &pool };

	for (size_t i = 0; i < tokens.count; i++)
		rg_buf_format(&seen, "%s%s%s", i ? " " : "", marks[tokens.at[i].kind],
			      tokens.at[i].kind == RG_HCL_NEWLINE ? "" : tokens.at[i].text);
	return rg_buf_text(&seen);
}

TEST(code_is_split_as_hcl_splits_it)
{
	static const char *const cases[][2] = {
		{ RG_BYTE_ORDER_MARK "a-b = größe # \"\r\n/* {\n */ c // {",
		  "n:a-b = n:größe ; n:c ." },
		{ "a.0.b 1.5e-3 2e 1... -1", "n:a . d:0 . n:b d:1.5e-3 d:2 n:e d:1 ... - d:1 ." },
		{ "p::f(a>=b&&!c)=>", "n:p :: n:f ( n:a >= n:b && ! n:c ) => ." },
		{ "/*/ a */ b\r\n", "n:b ; ." },
	};

	for (size_t i = 0; i < RG_COUNT(cases); i++)
		assert_string_equal(spell(rg_hcl_tokenize(&pool, cases[i][0])), cases[i][1]);
}

TEST(strings_are_decoded_and_stripped)
{
	static const char *const cases[][2] = {
		{ "\"\"", "(\" ) ." },
		{ "\"#\\\"\\u00e9\\U0001F600\\u00411\\u0000\"", "(\" t:#\"é😀A1\xc0\x80 ) ." },
		{ "\"$${a} %%{b} $$${c} $$ 5%\"", "(\" t:${a} %{b} $${c} $$ 5% ) ." },
		{ "\"a${{b=\"}\"}}c\"", "(\" t:a ${ { n:b = (\" t:} ) } } t:c ) ." },
		{ "\"a \\n${~ b ~}\u00a0 c\"", "(\" t:a ${ n:b } t:c ) ." },
		{ "\"%{if a # }\n}\"", "(\" %{ n:if n:a ; } ) ." },
		{ "<<E\r\n \\n\"\r\nE x\r\n\u2003E\t\r\nb", "(<< t: \\n\"\r\nE x\r\n ) ; n:b ." },
		{ "<<É\n${a}É\nÉ\n", "(<< ${ n:a } t:É\n ) ; ." },
		{ "<<-E\n    a\n\n  ${b} c\n   d\nE\n", "(<< t:  a\n\n ${ n:b } t: c\n d\n ) ; ." },
		{ "<<-E\n  a\n${b}\nE\n", "(<< t:  a\n ${ n:b } t:\n ) ; ." },
		{ "<<-E\n ${<<-F\n  E\n  F\n}\n E\n", "(<< ${ (<< t:E\n ) ; } t:\n ) ; ." },
		{ "<<E\na\n \n${~b~} \n c\nE\n", "(<< t:a\n ${ n:b } t: c\n ) ; ." },
	};

	for (size_t i = 0; i < RG_COUNT(cases); i++)
		assert_string_equal(spell(rg_hcl_tokenize(&pool, cases[i][0])), cases[i][1]);
}

TEST(a_template_is_one_string)
{
	assert_string_equal(spell(rg_hcl_tokenize_template(&pool, "\"\\n\n${f(\"a\")}$")),
			    "( t:\"\\n\n ${ n:f ( (\" t:a ) ) } t:$ ) .");
	assert_string_equal(spell(rg_hcl_tokenize_template(&pool, "")), "( ) .");
	assert_string_equal(spell(rg_hcl_tokenize_template(&pool, "${a")), "( ${ n:a !");
}

static bool is_malformed(const char *text)
{
	const struct rg_hcl_tokens tokens = rg_hcl_tokenize(&pool, text);

	return tokens.at[tokens.count - 1].kind == RG_HCL_MALFORMED;
}

TEST(what_hcl_cannot_scan_is_malformed)
{
	static const char *const cases[] = {
		"\"a",	       "\"a\nb\"",	  "\"\\",     "\"\\x41\"",  "\"\\u12\"",
		"\"\\ud800\"", "\"\\U00110000\"", "\"${a\"",  "/* a",	    "<<E\na\n",
		"<<-E\n ${",   "<<E a\nE\n",	  "<<1\n1\n", "a\xc4\"b\"", "a\rb",
		"'a'",
	};
	const char *nested = "a";

	for (size_t i = 0; i < RG_COUNT(cases); i++)
		assert_true(is_malformed(cases[i]));
	for (size_t depth = 1; depth <= RG_HCL_MAX_NESTING + 1; depth++) {
		nested = rg_pool_format(&pool, "<<-E\n${%s}\nE\n", nested);
		assert_int_equal(is_malformed(nested), depth > RG_HCL_MAX_NESTING);
	}
}

static const char *parse(const char *text)
{
	struct rg_buf seen = { .pool = &pool };
	struct rg_pairs settings = { 0 };
	rg_error problem = rg_settings_from_file(&pool, text, &settings, NULL);

	for (size_t i = 0; i < settings.count; i++)
		rg_buf_format(&seen, "%s=%s;", settings.at[i].key, settings.at[i].value);
	return problem ? rg_error_text(problem) : rg_buf_text(&seen);
}

TEST(literals_objects_lists_and_blocks_are_flattened)
{
	assert_string_equal(
		parse("a = \"x\\\"y\" # c\r\nb=true // c\n/* n = 1\n*/ c = -1.5\nd = null"),
		"a=x\"y;b=true;c=-1.5;");
	assert_string_equal(parse("o = { \"k\": \"v\", l = [\"1\", \"2\",] }\nw {\n n = \"x\"\n}"),
			    "o.k=v;o.l=1;o.l=2;w.n=x;");
	assert_string_equal(parse("p = <<-END\r\n  # text\r\n  END\r\nq = 1"), "p=# text\r\n;q=1;");
	assert_string_equal(parse("o = { \"\\u006b\" = \"$${\\u0041}\" }"), "o.k=${A};");
}

TEST(whatever_would_be_evaluated_is_refused)
{
	static const char *const cases[] = {
		"a = \"${\"x\"}\"",
		"a = \"%{ if true }\"",
		"a = var.x",
		"a = (\"x\")",
		"a = true ? 1 : 2",
		"a = { (\"k\") = 1 }",
		"a = \"\\x41\"",
		"a = [for x in y: x]",
		"a = \"open",
		"a = \"open\\",
		"a = {",
		"a = <<E\nx",
		"a = 1 /* open",
		"a = [[[[[[[[[1]]]]]]]]]",
	};

	for (size_t i = 0; i < RG_COUNT(cases); i++)
		assert_contains(parse(cases[i]), "other than name = literal");
	assert_contains(parse("a = 1\n\nb = c"), "on line 3");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(code_is_split_as_hcl_splits_it),
		cmocka_unit_test(strings_are_decoded_and_stripped),
		cmocka_unit_test(a_template_is_one_string),
		cmocka_unit_test(what_hcl_cannot_scan_is_malformed),
		cmocka_unit_test(literals_objects_lists_and_blocks_are_flattened),
		cmocka_unit_test(whatever_would_be_evaluated_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
