// People, galleries, keys and the audit log.

import { call, download, query, session } from "./api.js";
import { button, card, choice, field, fill, form, h, note, row, table, when } from "./dom.js";

// A table that grows a page at a time. `load` takes the last page's `next` and gives { rows, next, summary }.
async function paged(into, headings, empty, load, earlier = [], after = null) {
  const { rows, next, summary } = await load(after);
  const all = [...earlier, ...rows];
  fill(into, summary && note(summary), table(headings, all, empty), next && row(button("Show more", () => paged(into, headings, empty, load, all, next))));
}

const removal = (label, question, path, then) =>
  button(label, async () => confirm(question) && (await call("DELETE", path), then()), "danger");

export async function peoplePage({ me }) {
  const list = h("div");
  const search = h("input", { name: "search", type: "search" });
  const inGallery = query({ gallery: session.gallery });

  function cells({ subject_id: id, samples, metadata, created_at }) {
    const path = `subjects/${encodeURIComponent(id)}`;
    const sampleLine = one =>
      h("p", {}, `${one.kind}, quality ${one.quality} `, removal("Delete sample", "Erase this sample?", `${path}/samples/${one.id}${inGallery}`, refresh));
    return [
      id,
      h("details", {}, h("summary", {}, samples.length), samples.map(sampleLine)),
      Object.entries(metadata).map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`).join(", "),
      when(created_at),
      [
        me.role === "admin" && button("Export", () => download(`${path}/export${inGallery}`, "subject.json")),
        removal("Delete", `Erase ${id} and all their samples?`, path + inGallery, refresh),
      ],
    ];
  }

  const refresh = () =>
    paged(list, ["Id", "Samples", "Details", "Enrolled", ""], "Nobody is here.", async after => {
      const page = await call("GET", `subjects${query({ gallery: session.gallery, search: search.value, after, limit: 50 })}`);
      return { rows: page.subjects.map(cells), next: page.next, summary: page.total && `${page.total.toLocaleString()} in all` };
    });
  await refresh();
  return card("People", form("Search", refresh, field("Id contains", search, "grow")), list);
}

export async function galleriesPage({ reload }) {
  function cells(gallery) {
    const path = `admin/galleries/${encodeURIComponent(gallery.name)}`;
    const number = (label, value) => h("input", { type: "number", min: 1, value, ariaLabel: `${label} of ${gallery.name}` });
    const [far, fpir] = ["far", "fpir"].map(rate => number(rate, Math.round(1 / gallery[rate])));
    const days = number("Days kept", gallery.retention_days ?? "");
    async function save() {
      const retention_days = Number(days.value) || null;
      if (retention_days && retention_days !== gallery.retention_days && !confirm(`Samples older than ${retention_days} days will be erased.`)) return;
      await call("PATCH", path, { far: 1 / far.value, fpir: 1 / fpir.value, retention_days });
      await reload();
    }
    const question = `Erase ${gallery.name} and its ${gallery.subjects} people?`;
    const actions = [button("Save", save), gallery.name !== "default" && removal("Delete", question, `${path}?erase_subjects=true`, reload)];
    return [gallery.name, gallery.subjects, far, fpir, days, actions];
  }
  const headings = ["Name", "People", "Verify accepts 1 stranger in", "Identify names 1 stranger in", "Days kept (empty: for ever)", ""];
  const create = values => call("POST", "admin/galleries", Object.fromEntries(values)).then(reload);
  const name = field("New gallery", h("input", { name: "name", required: true }));
  return card("Galleries", table(headings, (await call("GET", "admin/galleries")).map(cells)), form("Create", create, name));
}

export async function keysPage() {
  const [list, fresh] = [h("div"), h("div", { role: "status" })];
  async function refresh() {
    const cells = key => [
      key.name, key.role, key.galleries?.join(", ") ?? "all", when(key.created_at),
      key.revoked_at ? "revoked" : removal("Revoke", `Revoke ${key.name}?`, `admin/keys/${key.id}`, refresh),
    ];
    fill(list, table(["Name", "Role", "Galleries", "Made", ""], (await call("GET", "admin/keys")).map(cells)));
  }
  async function create(values) {
    const galleries = values.get("gallery") ? [values.get("gallery")] : null;
    const { key } = await call("POST", "admin/keys", { name: values.get("name"), role: values.get("role"), galleries });
    fill(fresh, h("p", {}, "Copy this key now. It is not shown again: ", h("code", {}, key)));
    await refresh();
  }
  await refresh();
  const roles = { match: "match: verify and identify", enroll: "enroll: also manage people", admin: "admin: everything" };
  const fields = [
    field("Name", h("input", { name: "name", required: true })),
    field("Role", choice("role", roles)),
    field("Only this gallery (optional)", h("input", { name: "gallery" })),
  ];
  return card("Keys", list, form("Create key", create, fields), fresh);
}

export async function auditPage() {
  const [list, subject] = [h("div"), h("input", { type: "search" })];
  const cells = event => [when(event.at), event.key_name, event.action, event.gallery, event.subject_id, event.outcome];
  const refresh = () =>
    paged(list, ["When", "Key", "Action", "Gallery", "Subject", "Outcome"], "Nothing has happened yet.", async before => {
      const page = await call("GET", `admin/audit${query({ subject_id: subject.value, before, limit: 50 })}`);
      return { rows: page.events.map(cells), next: page.next };
    });
  await refresh();
  return card("Audit log", form("Filter", refresh, field("Subject id", subject, "grow")), list);
}
