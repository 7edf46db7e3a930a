apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  # These keys take no wildcard, and the one that does would replace what is in it already.
  resource.customizations.health.ichor.dev_TalosCluster: &health |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "waiting for Ichor to look at it" }
    end
    local health = "Suspended"
    if ready.status == "True" then
      health = "Healthy"
    elseif conditions.Stalled ~= nil then
      health = "Degraded"
    elseif conditions.Reconciling ~= nil then
      health = "Progressing"
    end
    return { status = health, message = ready.message }
  resource.customizations.health.ichor.dev_TalosMachine: *health
  resource.customizations.health.ichor.dev_TalosConfigPatch: *health
  resource.customizations.health.ichor.dev_TalosOperation: *health
  resource.customizations.health.ichor.dev_TalosEtcdBackup: *health
  resource.customizations.health.ichor.dev_TalosStorage: *health
