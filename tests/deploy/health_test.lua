-- Runs the health check as Argo CD does: `obj` is a global, and the string library is absent.

---@param observed integer The generation that status describes. The resource is at 2.
---@param conditions table<string, string> The status of each condition, by type.
---@return table
local function status_at(observed, conditions)
  local list = {}
  for kind, status in pairs(conditions) do
    table.insert(list, { type = kind, status = status, message = "about " .. kind })
  end
  return { observedGeneration = observed, conditions = list }
end

---@type { status: table?, health: string, message: string? }[]
local cases = {
  { health = "Progressing" },
  { status = { observedGeneration = -1 }, health = "Progressing" },
  { status = status_at(1, { Ready = "True" }), health = "Progressing" },
  { status = status_at(1, { Ready = "False" }), health = "Progressing" },
  { status = status_at(2, { Ready = "Unknown" }), health = "Progressing" },
  { status = status_at(2, { Ready = "False", Paused = "True" }), health = "Degraded", message = "about Ready" },
  { status = status_at(2, { Ready = "True", EmergencyStopped = "True" }), health = "Degraded", message = "about EmergencyStopped" },
  { status = status_at(2, { Ready = "True", Paused = "True" }), health = "Suspended", message = "about Paused" },
  { status = status_at(2, { Ready = "True", Paused = "False", Throttled = "True" }), health = "Healthy" },
  { status = status_at(2, { Ready = "True" }), health = "Healthy" },
}

for number, case in ipairs(cases) do
  local globals = { obj = { metadata = { generation = 2 }, status = case.status }, ipairs = ipairs }
  -- selene: allow(incorrect_standard_library_use)
  local result = assert(loadfile(arg[1], "t", globals))()
  assert(result.status == case.health, ("case %d: %s, not %s"):format(number, result.status, case.health))
  assert(not case.message or result.message == case.message, ("case %d: said %q"):format(number, result.message))
end
