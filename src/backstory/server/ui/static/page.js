// Search follows typing, and "/" goes to it. Everything also works without this.
const form = document.querySelector("#search");
let timer, asking;

async function search() {
  const address = `${form.action}?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  asking?.abort();
  asking = new AbortController();
  try {
    const reply = await fetch(address, { signal: asking.signal });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    document.querySelector("#results").replaceChildren(...(page.querySelector("#results") ?? page.querySelector("main")).childNodes);
    history.replaceState(null, "", address);
  } catch (error) {
    if (error.name !== "AbortError") document.querySelector("#results").textContent = "Backstory is not answering.";
  }
}

form?.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(search, 120);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  if (form) form.q.focus();
  else document.querySelector("#to-search")?.click();
});
