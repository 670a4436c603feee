// Search follows typing, "/" goes to it, and an action keeps your place. Everything also works without this.
const DOUBLE_CLICK_MS = 700, DOUBLE_CLICK_PX = 5, TYPING_MS = 120, NEWS_MS = 10000;
let timer, asking;

async function search(form) {
  const address = `${form.action}?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  const results = document.querySelector("#results");
  asking?.abort();
  asking = new AbortController();
  try {
    const reply = await fetch(address, { signal: asking.signal, headers: { Accept: "text/html" } });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    results.replaceChildren(...(page.querySelector("#results") ?? page.querySelector("main")).childNodes);
    history.replaceState(null, "", address);
  } catch (error) {
    if (error.name !== "AbortError") results.textContent = "Backstory is not answering. Start it again, and open the new link.";
  }
}

document.addEventListener("input", ({ target }) => {
  clearTimeout(timer);
  if (target.closest("#search")) timer = setTimeout(search, TYPING_MS, target.form);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(".news")?.remove();
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  const field = document.querySelector("#search [name=q]");
  if (field) field.focus();
  else document.querySelector("#to-search")?.click();
});

// The page can change between the halves of a double click, and the second would hit another button.
document.addEventListener("click", (event) => {
  if (!event.detail || !event.target.closest("form[method=post] button")) return;
  const [x, y, at] = JSON.parse(sessionStorage.click ?? "[]");
  const isNear = Math.hypot(event.clientX - x, event.clientY - y) < DOUBLE_CLICK_PX;
  if (event.detail > 1 || (isNear && Date.now() - at < DOUBLE_CLICK_MS)) event.preventDefault();
  else sessionStorage.click = JSON.stringify([event.clientX, event.clientY, Date.now()]);
});

document.addEventListener("submit", (event) => {
  const edited = [...document.querySelectorAll("form[method=post] textarea")].filter((one) => one.value !== one.defaultValue);
  if (edited.some((one) => one.form !== event.target) && !confirm("Text that you typed elsewhere on this page is not saved. Go on?")) event.preventDefault();
  sessionStorage.place = JSON.stringify([location.pathname, scrollY]);
});

// A message can be many screens long, and the words that were found far from its start.
addEventListener("load", () => {
  const here = document.querySelector("#here"), marks = here?.querySelectorAll("mark") ?? [];
  const isArriving = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (isArriving) marks[Math.min(here?.dataset.earlier ?? 0, marks.length - 1)]?.scrollIntoView({ block: "center" });
});

addEventListener("pageshow", () => {
  const [path, distance] = JSON.parse(sessionStorage.place ?? "[]");
  sessionStorage.removeItem("place");
  const news = document.querySelector(".news");
  news?.focus({ preventScroll: true });
  if (news && path === location.pathname) scrollTo(0, distance);
  if (news && !news.querySelector("form")) setTimeout(() => news.remove(), NEWS_MS);
});
