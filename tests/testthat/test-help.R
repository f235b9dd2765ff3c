tag_of <- function(part) c(attr(part, "Rd_tag"), "")[[1]]

parts_of <- function(page, tag) Filter(function(part) tag_of(part) == tag, page)

text_of <- function(part) paste(unlist(part), collapse = "")

help_pages <- function() {
  pages <- tools::Rd_db("vulkgrad")
  skip_if(length(pages) == 0, "installed without help")
  pages
}

links_in <- function(part) {
  if (tag_of(part) == "\\link") {
    sub("()", "", text_of(part), fixed = TRUE)
  } else if (is.list(part)) {
    unlist(lapply(part, links_in))
  }
}

aliases_of <- function(pages) {
  vapply(do.call(c, lapply(unname(pages), parts_of, "\\alias")), text_of, "")
}

exports <- getNamespaceExports("vulkgrad")

test_that("?vulkgrad lists every export once, and links only to help that exists", {
  pages <- help_pages()
  sections <- parts_of(pages[["vulkgrad-package.Rd"]], "\\section")
  listed <- links_in(Find(function(section) text_of(section[[1]]) == "Topics", sections))
  expect_identical(setdiff(exports, listed), character())
  expect_identical(listed[duplicated(listed)], character())
  expect_identical(setdiff(listed, aliases_of(pages)), character())
})

test_that("every export is called in the examples of its own help page", {
  shown <- lapply(help_pages(), function(page) {
    code <- text_of(parts_of(page, "\\examples"))
    Filter(function(name) grepl(paste0(name, "("), code, fixed = TRUE), aliases_of(list(page)))
  })
  expect_identical(setdiff(exports, unlist(shown)), character())
})
