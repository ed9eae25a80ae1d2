// Comes last, and draws the page.

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.getElementById("theme").textContent = dark ? "Light" : "Dark";
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
document.getElementById("theme").addEventListener("click", () =>
  setTheme(document.documentElement.dataset.theme !== "dark"));

const pageData = JSON.parse(document.getElementById("data").textContent);
document.getElementById("title").textContent = pageData.title;
if (pageData.title) document.title = `${pageData.title} · stepscope`;
(pageData.diff ? drawDiffPage : drawTracePage)(pageData);
if (pageData.left_out.length > 0)
  addSection("left-out", "Left out", pageData.left_out.map((sentence) => element("p", {}, sentence)));
